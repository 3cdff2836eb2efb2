#include "server/server.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "api/client.h"
#include "catch.h"
#include "server/redact.h"

namespace kume::server {
namespace {

struct IdleBackend : Backend {
  std::optional<api::Status> snapshot(const Scope&) override {
    return api::Status{.supervisor = {.pid = 42}};
  }
  void submit(api::Command, Reply reply) override { reply.finish({}); }
};

TEST_CASE("the control socket comes back with its mode and group after its directory is made again") {
  char path[] = "/tmp/kume-unit-XXXXXX";
  REQUIRE(::mkdtemp(path) != nullptr);
  const os::RuntimeDir dir{.path = path, .owner = ::geteuid()};
  IdleBackend backend;
  const auto server = Server::open(backend, dir);
  REQUIRE(server);
  const gid_t group = ::geteuid() == 0 ? 1 : ::getegid();
  REQUIRE((*server)->configure({.control_group = group}));

  for (int round = 0; round < 2; ++round) {
    std::filesystem::remove_all(path);
    REQUIRE(::mkdir(path, 0700) == 0);
    REQUIRE((*server)->rebind_control_socket());
    struct stat file{};
    REQUIRE(::stat(dir.control_socket().c_str(), &file) == 0);
    CHECK((file.st_mode & 0777) == 0660);
    CHECK(file.st_gid == group);
    const auto status = api::Client(dir).status("/durum");
    REQUIRE(status);
    CHECK(status->supervisor.pid == 42);
  }
  std::filesystem::remove_all(path);
}

TEST_CASE("an event without a public message is redacted by its kind") {
  const auto shown = [](const char* kind, const char* service, logs::Level level = logs::Level::info) {
    return redacted_message({.service = service, .text = "/secret", .level = level, .kind = kind})
               .find("/secret") != std::string::npos;
  };
  for (const char* kind :
       {"crash", "crash_loop", "gave_up", "ended", "rollout_failed", "hook", "hint", "novel"})
    CHECK(!shown(kind, "web"));
  CHECK(!shown("upgrade", "", logs::Level::error));
  CHECK(shown("upgrade", ""));
  CHECK(shown("ready", "web"));
}

}  // namespace
}  // namespace kume::server
