#pragma once

#include <quern/reduce.hpp>
