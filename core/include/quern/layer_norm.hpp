#pragma once

#include <quern/norm.hpp>  // declares both norms
