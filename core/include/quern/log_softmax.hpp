#pragma once

#include <quern/softmax.hpp>  // declares both softmaxes
