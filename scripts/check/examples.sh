# shellcheck shell=bash
# Runs the GPT-2, Llama and MPI examples, and Hugging Face Transformers and metatrain's PET on
# quern's attention.
# The arguments go to pytest.

check_examples() (
  need nlohmann-json3-dev libmpich-dev
  use_python
  use_transformers_and_pet
  build quern_gpt2 quern_llama quern_attention_mpi
  cd "$root"
  QUERN_EXAMPLES=$tree/examples "$python" -m pytest -q examples/tests "$@"
)
