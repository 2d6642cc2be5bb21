# shellcheck shell=bash
# Runs the GPT-2, Llama and MPI examples, and Hugging Face Transformers on quern's attention.
# The arguments go to pytest.

# install_beside PYTHON REQUIREMENT...: into the current folder, for that interpreter.
install_beside() {
  say "installing ${*:2} into $PWD"
  quietly "$1" -m pip install --target . "${@:2}"
}

check_examples() (
  need nlohmann-json3-dev libmpich-dev
  use_python
  provide transformers install_beside "$base_python" transformers==5.27.1
  build quern_gpt2 quern_llama quern_attention_mpi
  cd "$root"
  PYTHONPATH=$cache/transformers${PYTHONPATH:+:$PYTHONPATH} QUERN_EXAMPLES=$tree/examples \
    "$python" -m pytest -q examples/tests "$@"
)
