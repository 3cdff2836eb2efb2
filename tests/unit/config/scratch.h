#pragma once

#include <ftw.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "catch.h"
#include "common/file.h"
#include "config/invocation.h"
#include "config/load.h"
#include "config/source.h"
#include "config/text.h"

namespace kume::config {

using Words = std::vector<std::string>;

template <class T>
T value_of(Result<T> result) {
  if (!result) FAIL(result.error().message);
  return std::move(*result);
}

template <class T>
std::string error_of(const Result<T>& result) {
  REQUIRE_FALSE(static_cast<bool>(result));
  return result.error().message;
}

#define CHECK_HAS(text, part)                     \
  do {                                            \
    const std::string& whole = (text);            \
    INFO(whole << "\nshould hold: " << (part));   \
    CHECK(whole.find(part) != std::string::npos); \
  } while (false)

// A directory of configuration files.
struct Scratch {
  std::string dir = "/tmp/kume-unit-XXXXXX";
  Host host{.environment = {{"HOME", "/home/me"}}, .bin_dir = "/opt/bin", .state_dir = "/state", .cpus = 6};

  Scratch() { REQUIRE(::mkdtemp(dir.data()) != nullptr); }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    const auto erase = [](const char* path, const struct stat*, int, FTW*) { return ::remove(path); };
    ::nftw(dir.c_str(), erase, 8, FTW_DEPTH | FTW_PHYS);
  }

  std::string write(const std::string& name, std::string_view text) const {
    std::string path = dir + "/" + name;
    value_of(make_directories(directory_of(path), 0755));
    value_of(replace_file(path, text, 0755));
    return path;
  }

  Config config(std::string_view yaml) const { return value_of(load(write("kume.yaml", yaml), host)); }
  // With the directory left out of each path.
  std::string errors(std::string_view yaml) const {
    return replace_all(error_of(load(write("kume.yaml", yaml), host)), dir + "/", "");
  }
};

}  // namespace kume::config
