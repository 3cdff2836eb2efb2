#include "common/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <utility>

#include "catch.h"

namespace {

namespace fs = std::filesystem;

std::function<void()> after_next_mkdir;

struct Scratch {
  Scratch() { REQUIRE(::mkdtemp(dir.data()) != nullptr); }
  ~Scratch() {
    ::umask(old_umask);
    std::error_code ignored;
    fs::remove_all(dir, ignored);
  }
  int mode(const std::string& name) const { return static_cast<int>(fs::status(dir + name).permissions()); }

  std::string dir = fs::temp_directory_path() / "kume-test-XXXXXX";
  mode_t old_umask = ::umask(077);
};

}  // namespace

// These replace the C library's, so that a test can act just after a directory is made.
extern "C" int mkdirat(int fd, const char* path, mode_t mode) noexcept {
  const int result = static_cast<int>(::syscall(SYS_mkdirat, fd, path, mode));
  if (result == 0 && after_next_mkdir) std::exchange(after_next_mkdir, {})();
  return result;
}
extern "C" int mkdir(const char* path, mode_t mode) noexcept { return mkdirat(AT_FDCWD, path, mode); }

TEST_CASE_METHOD(Scratch, "new directories get their modes whatever the umask, and old ones keep theirs") {
  REQUIRE(kume::make_directories(dir + "/a//b/", 0711));
  REQUIRE(kume::make_directories(dir + "/a/b", 0700));
  CHECK(mode("/a") == 0755);
  CHECK(mode("/a/b") == 0711);
  CHECK(kume::make_directories("/", 0755));
}

TEST_CASE_METHOD(Scratch, "a link that takes a new directory's place is not followed") {
  fs::create_directories(dir + "/private/new");
  fs::create_directory(dir + "/open");
  const std::string swapped = GENERATE("/new", "");
  after_next_mkdir = [&] {
    fs::rename(dir + "/open" + swapped, dir + "/moved");
    fs::create_symlink(dir + "/private" + swapped, dir + "/open" + swapped);
  };
  std::ignore = kume::make_directories(dir + "/open/new", 0755);
  REQUIRE(!after_next_mkdir);
  CHECK(mode("/private/new") == 0700);
}
