#include "core/src/merge/problem.hpp"
