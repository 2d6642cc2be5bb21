// How a call must fail.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <gtest/gtest.h>

namespace quern::test {

/// Whether `call` throws `std::invalid_argument`, with a message that names `operation` first and
/// then holds each of `phrases`.
inline testing::AssertionResult refuses(std::string_view operation,
                                        const std::vector<std::string>& phrases,
                                        const std::function<void()>& call) {
  try {
    call();
  } catch (const std::invalid_argument& error) {
    const std::string_view message = error.what();
    const std::string name = std::string(operation) + ": ";
    if (!message.starts_with("quern::" + name) &&
        !message.starts_with("quern::reference::" + name)) {
      return testing::AssertionFailure() << "'" << message << "' does not name " << operation;
    }
    for (const std::string& phrase : phrases) {
      if (message.find(phrase) == std::string_view::npos) {
        return testing::AssertionFailure() << "'" << message << "' lacks '" << phrase << "'";
      }
    }
    return testing::AssertionSuccess() << message;
  }
  return testing::AssertionFailure() << operation << " accepted the call";
}

}  // namespace quern::test
