// A directory for the parsers that read only from files.
#include <filesystem>
#include <fstream>

#include "targets.h"

namespace kume::fuzz {

namespace fs = std::filesystem;

const std::string& scratch() {
  static const struct Directory {
    std::string path = "/tmp/kume-fuzz-XXXXXX";
    Directory() { require(::mkdtemp(path.data()) != nullptr, "/tmp can be written"); }
    ~Directory() { fs::remove_all(path); }
  } directory;
  return directory.path;
}

std::string write_scratch(std::string_view name, std::string_view content) {
  const fs::path path = fs::path(scratch()) / name;
  fs::create_directories(path.parent_path());
  fs::remove(path);  // truncating it would make some filesystems wait for the disk
  std::ofstream(path) << content;
  return path;
}

}  // namespace kume::fuzz
