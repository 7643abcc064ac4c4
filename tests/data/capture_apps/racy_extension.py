"""An extension that PyTorch builds at run time. Its kernel lacks a barrier."""

import torch
from torch.utils.cpp_extension import load_inline

SOURCE = r"""
__global__ void reverse(float* values) {
    __shared__ float row[128];
    row[threadIdx.x] = values[threadIdx.x];
    values[threadIdx.x] = row[127 - threadIdx.x];
}

void reversed(torch::Tensor values) { reverse<<<1, 128>>>(values.data_ptr<float>()); }
"""

extension = load_inline("rows", "void reversed(torch::Tensor);", SOURCE, functions=["reversed"])
x = torch.arange(128.0).cuda()
extension.reversed(x)
print(x[0].item())
