#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>
#include <variant>

namespace kume {

// The message names the operation that failed, what it was applied to and, if possible, how to fix it.
struct Error {
  std::string message;
  int code = 0;  // an errno, or 0; never an exit status or a code of our own
};

template <class... Args>
Error error(fmt::format_string<Args...> format, Args&&... args) {
  return {fmt::format(format, std::forward<Args>(args)...)};
}

// The message, followed by the text of the current errno.
template <class... Args>
Error errno_error(fmt::format_string<Args...> format, Args&&... args) {
  const int code = errno;
  return {fmt::format(format, std::forward<Args>(args)...) + ": " + std::generic_category().message(code),
          code};
}

// A value or an error. `Result<>` carries no value; `return {}` is its success. Where callers must tell
// failures apart by more than an errno, `E` is a type that says which it was.
template <class T = std::monostate, class E = Error>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : content_(std::move(value)) {}
  Result(E failure) : content_(std::move(failure)) {}
  Result(Error failure)
    requires(!std::is_same_v<E, Error> && std::is_constructible_v<E, Error>)
      : content_(E(std::move(failure))) {}

  explicit operator bool() const { return content_.index() == 0; }
  T& operator*() & { return std::get<0>(content_); }
  const T& operator*() const& { return std::get<0>(content_); }
  T&& operator*() && { return std::get<0>(std::move(content_)); }
  T* operator->() { return &std::get<0>(content_); }
  const T* operator->() const { return &std::get<0>(content_); }
  const E& error() const { return std::get<1>(content_); }

 private:
  std::variant<T, E> content_;
};

}  // namespace kume

// Gives a Result's value, or returns its error from the calling function. Do not nest.
#define KUME_TRY(...)                           \
  ({                                            \
    auto kume_tried = (__VA_ARGS__);            \
    if (!kume_tried) return kume_tried.error(); \
    *std::move(kume_tried);                     \
  })
