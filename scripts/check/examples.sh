# shellcheck shell=bash
# Runs the GPT-2, Llama and MPI examples, and Hugging Face Transformers and metatrain's PET on
# quern's attention.
# The arguments go to pytest.

# install_beside PYTHON REQUIREMENT...: into the current folder, for that interpreter.
install_beside() {
  say "installing ${*:2} into $PWD"
  quietly "$1" -m pip install --target . "${@:2}"
}

# All that PET imports besides Transformers' packages. Their own requirements would bring a second
# PyTorch.
pet_packages=(
  metatrain==2026.4.1 metatensor-{core==0.2.7,learn==0.5.0,operations==0.5.1,torch==0.10.9}
  metatomic-torch==0.1.19 ase==3.30.0 ctypes-dlpack==0.1.1 omegaconf==2.4.0 python-hostlist==2.3.0
  vesin==0.6.3 wigners==0.4.1
)

check_examples() (
  need nlohmann-json3-dev libmpich-dev
  use_python
  provide transformers install_beside "$base_python" transformers==5.27.1
  provide metatrain install_beside "$base_python" --no-deps "${pet_packages[@]}"
  build quern_gpt2 quern_llama quern_attention_mpi
  cd "$root"
  PYTHONPATH=$cache/transformers:$cache/metatrain${PYTHONPATH:+:$PYTHONPATH} \
    QUERN_EXAMPLES=$tree/examples "$python" -m pytest -q examples/tests "$@"
)
