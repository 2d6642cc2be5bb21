# shellcheck shell=bash
# Tests quern.Model and quern-model. The arguments go to pytest.

check_models() (
  use_python
  use_transformers_and_pet
  use_onnx
  build quern_model_command
  cd "$root"
  QUERN_MODEL_COMMAND=$tree/core/model/quern-model "$python" -m pytest -q tests/model "$@"
)
