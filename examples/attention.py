"""One query over 16 keys from NumPy, on the host and, where there is one, on a GPU."""

import importlib.util

import numpy as np

import quern

data = (np.random.RandomState(42).standard_normal((33, 16)) * 0.1).astype(np.float32)
q, k, v = data[0], data[1:17], data[17:]

weights = np.exp(k.astype(np.float64) @ q)
expected = weights @ v / weights.sum()

results = {"host": quern.attention(q, k, v, scale=1.0)}

# NumPy has no GPU arrays, so PyTorch carries them there and back.
if quern.spaces[0] in ("Cuda", "HIP") and importlib.util.find_spec("torch"):
    import torch

    on_gpu = [torch.from_numpy(array).cuda() for array in (q, k, v)]
    results["GPU"] = quern.attention(*on_gpu, scale=1.0).cpu().numpy()

for name, result in {"NumPy": expected, **results}.items():
    print(
        f"{name:>5}:", *(f"{x:.8f}" for x in result[:5]), f"... norm {np.linalg.norm(result):.6f}"
    )
    np.testing.assert_allclose(result, expected, atol=1e-7)
