"""Times the GPT-2 example beside uncompiled Transformers, on random weights of GPT-2's shape."""

import tempfile
from functools import partial

from generation import Contest, make_parser
from transformers import GPT2Config


def main(argv: list[str] | None = None) -> None:
    args = make_parser(__doc__).parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        contest = Contest(args, folder, GPT2Config(), "float")
        for attention in ("eager", "sdpa"):
            generate = partial(contest.generate, contest.load(attention))
            contest.enter(f"Transformers, {attention} attention", generate)
    contest.print_table()


if __name__ == "__main__":
    main()
