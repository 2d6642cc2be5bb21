// What a process says if it crashes. A sanitizer's error counts, as main.cpp makes it abort.
#pragma once

#include <array>
#include <csignal>
#include <cstddef>
#include <string>
#include <tuple>
#include <utility>

#include <unistd.h>

namespace quern::test {

/// Only one may live at a time.
class LastWords {
 public:
  explicit LastWords(std::string words) : words_(std::move(words)) {
    living = this;
    struct sigaction action {};
    action.sa_sigaction = &say;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &action, &earlier_[i]);
  }
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;
  ~LastWords() { restore(); }

 private:
  static constexpr std::array signals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

  /// The earlier handler then gets the signal. A fault repeats by itself, with its address.
  static void say(int signal, siginfo_t* origin, void* /*context*/) {
    living->restore();
    std::ignore = write(STDERR_FILENO, living->words_.data(), living->words_.size());
    if (origin->si_code <= 0) std::ignore = raise(signal);
  }

  void restore() const {
    for (std::size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &earlier_[i], nullptr);
  }

  static inline const LastWords* living = nullptr;
  std::string words_;
  std::array<struct sigaction, signals.size()> earlier_{};
};

}  // namespace quern::test
