// All of quern. Each operation also has a header of its own.
#pragma once

#include <quern/activate.hpp>
#include <quern/attention.hpp>
#include <quern/attention_paged.hpp>
#include <quern/attention_varlen.hpp>
#include <quern/axpby.hpp>
#include <quern/config.hpp>
#include <quern/copy.hpp>
#include <quern/cross_entropy.hpp>
#include <quern/float16.hpp>
#include <quern/gate.hpp>
#include <quern/gather.hpp>
#include <quern/gradients.hpp>
#include <quern/matmul.hpp>
#include <quern/merge_attention.hpp>
#include <quern/norm.hpp>
#include <quern/options.hpp>
#include <quern/permute.hpp>
#include <quern/reduce.hpp>
#include <quern/rope.hpp>
#include <quern/scatter_add.hpp>
#include <quern/softmax.hpp>
#include <quern/tensor_ref.hpp>
#include <quern/transpose.hpp>
#include <quern/workspace.hpp>
