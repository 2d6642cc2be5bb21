# shellcheck shell=bash
# The Python packages that only some checks need. Each set has a folder in the cache, and a function
# that lets `base_python` import it.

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

use_transformers_and_pet() {
  provide transformers install_beside "$base_python" transformers==5.27.1
  provide metatrain install_beside "$base_python" --no-deps "${pet_packages[@]}"
  export PYTHONPATH=$cache/transformers:$cache/metatrain${PYTHONPATH:+:$PYTHONPATH}
}

use_onnx() {
  provide onnx install_beside "$base_python" --no-deps onnx==1.24.0 onnx_ir==1.2.0 \
    onnxruntime==1.32.0 onnxscript==0.7.2 protobuf==7.37.1
  export PYTHONPATH=$cache/onnx${PYTHONPATH:+:$PYTHONPATH}
}
