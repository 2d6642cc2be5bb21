"""Prints the files that clang-tidy is to check, and trims a tree made for that to what it needs."""

import json
import re
import sys
from pathlib import Path

# One SIMD target's units, one emulated GPU's and one of the host's see all the kernels' headers.
# The softmaxes and norms have the pattern of a smaller unit, and the SIMD ones show their formulas.
UNITS = (
    r"/units/quern_(?:(?:avx512|neon)\w*/|ampere\w*/(?!softmax|norm|blend)|openmp/calls|combine)"
)


def keep_one_instantiation(unit: Path) -> None:
    unit.write_text(re.sub(r"(?m)^(template .*\n)(?:template .*\n)+", r"\1", unit.read_text()))


def main(root: Path, tree: Path) -> None:
    database = tree / "compile_commands.json"
    commands = {Path(command["file"]): command for command in json.loads(database.read_text())}
    # One command for each file, and without the flag that only GCC knows.
    database.write_text(json.dumps(list(commands.values()), indent=0).replace(" -fno-ipa-sra", ""))
    for file in sorted(commands):
        if re.search(UNITS, str(file)):
            keep_one_instantiation(file)
            print(file)
        elif (
            root in file.parents and tree not in file.parents and "site-packages" not in file.parts
        ):
            print(file)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
