#pragma once

#include <fcntl.h>
#include <ftw.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "catch.h"
#include "common/fd.h"
#include "common/file.h"
#include "logs/query.h"

namespace kume::logs::test {

using Lines = std::vector<std::string>;

class Scratch {
 public:
  Scratch() { REQUIRE(::mkdtemp(dir.data()) != nullptr); }
  ~Scratch() {
    const auto remove = [](const char* path, const struct stat*, int, FTW*) { return std::remove(path); };
    ::nftw(dir.c_str(), remove, 16, FTW_DEPTH | FTW_PHYS);
  }

  std::string path(const std::string& name) const { return dir + "/" + name; }
  std::string read(const std::string& name) const {
    const auto content = read_file(path(name), size_t{1} << 30);
    return content ? *content : content.error().message;
  }
  void append(const std::string& name, std::string_view bytes) const {
    const Fd file(::open(path(name).c_str(), O_WRONLY | O_APPEND | O_CREAT, 0600));
    REQUIRE(write_all(file.get(), bytes));
  }
  void rename(const std::string& from, const std::string& to) const {
    REQUIRE(std::rename(path(from).c_str(), path(to).c_str()) == 0);
  }

  std::string dir = "/tmp/kume-logs-XXXXXX";
};

inline std::unique_ptr<Reader> open_reader(const Query& query) {
  auto reader = Reader::open(query);
  if (!reader) FAIL(reader.error().message);
  return *std::move(reader);
}

inline Lines texts(Reader& reader) {
  Lines found;
  while (true) {
    const auto record = reader.next();
    if (!record) FAIL(record.error().message);
    if (!*record) return found;
    found.push_back((*record)->text);
  }
}

inline Lines texts(const Query& query) { return texts(*open_reader(query)); }

}  // namespace kume::logs::test
