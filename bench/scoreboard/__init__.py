"""Times quern beside PyTorch, Triton, cuBLAS and cuDNN, and reports where it stands."""
