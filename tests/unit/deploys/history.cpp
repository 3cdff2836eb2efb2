#include <filesystem>
#include <fstream>

#include "catch.h"
#include "common/file.h"
#include "deploys/commit.h"
#include "deploys/lineage.h"
#include "deploys/link.h"

namespace kume::deploys {
namespace {

namespace fs = std::filesystem;

struct Scratch {
  Scratch() { REQUIRE(::mkdtemp(dir.data()) != nullptr); }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(dir, ignored);
  }
  void write(const std::string& name, const std::string& text) const {
    fs::create_directories(fs::path(dir + "/" + name).parent_path());
    std::ofstream(dir + "/" + name, std::ios::app) << text;
  }
  std::string dir = fs::temp_directory_path() / "kume-test-XXXXXX";
};

Entry moved(const std::string& command, const std::string& from, const std::string& to, Verdict outcome) {
  return {.user = "ayşe",
          .command = command,
          .services = {"web"},
          .link = "/current",
          .dir = to,
          .from = from,
          .outcome = outcome};
}

}  // namespace

TEST_CASE_METHOD(Scratch, "a history of version 1 is read, and a torn line costs only itself") {
  write("history.jsonl",
        "{\"version\":1,\"size\":0}\n"
        R"({"time":"2027-01-04T10:00:00.000000Z","services":["web"],"outcome":"passed","dir":"/r/2"})"
        "\n{\"time\":\"2027-01");
  REQUIRE(append_history(dir, {moved("deploy", "/r/2", "/r/3 \"\n", Verdict::refused)}));
  const History history = *read_history(dir);
  REQUIRE(history.size() == 2);
  CHECK(history[0].dir == "/r/2");
  CHECK(history[1].dir == "/r/3 \"\n");
  CHECK(history[1].user == "ayşe");
}

TEST_CASE_METHOD(Scratch, "the history is bounded, but restarts do not push out the releases") {
  REQUIRE(append_history(dir, {moved("deploy", "/r/1", "/r/2", Verdict::passed)}));
  for (int round = 0; round < 30; ++round)
    REQUIRE(append_history(dir, History(500, moved("restart", "/r/2", "/r/2", Verdict::passed))));
  CHECK(fs::file_size(dir + "/history.jsonl") < 1'000'000);
  CHECK(lineages(*read_history(dir))["/current"].passed == std::vector<std::string>{"/r/1", "/r/2"});
}

TEST_CASE("only a failure on a new release counts against it, until it passes") {
  History history{moved("deploy", "1", "2", Verdict::passed),   moved("restart", "2", "2", Verdict::refused),
                  moved("deploy", "2", "3", Verdict::refused),  moved("deploy", "2", "4", Verdict::passed),
                  moved("rollback", "4", "2", Verdict::passed), moved("deploy", "2", "3", Verdict::passed)};
  const Lineage lineage = lineages(history)["/current"];
  CHECK(lineage.passed == std::vector<std::string>{"1", "2", "3"});
  CHECK(lineage.refused == std::map<std::string, std::string>{{"4", "ayşe rolled it back"}});
}

TEST_CASE("only whole paths through the link are redirected") {
  const Link link{"/srv/current", "/app/current"};
  CHECK(bypass_link("/app/current/bin:/srv/current --x=/srv/current/a", link, "/r/1") ==
        "/r/1/bin:/r/1 --x=/r/1/a");
  CHECK(bypass_link("/srv/currently /old/srv/current", link, "/r/1") == "/srv/currently /old/srv/current");
}

TEST_CASE_METHOD(Scratch,
                 "the commit is found in a clone, a worktree and a REVISION file, and is only ever a hash") {
  write("clone/.git/HEAD", "ref: refs/heads/main\n");
  write("clone/.git/packed-refs", "# pack-refs\naaaaaaa1 refs/heads/main\n");
  CHECK(find_commit(dir + "/clone") == "aaaaaaa1");
  write("clone/.git/refs/heads/main", "bbbbbbb2\n");
  write("clone/.git/worktrees/w/HEAD", "ref: refs/heads/main\n");
  write("clone/.git/worktrees/w/commondir", "../..\n");
  write("tree/.git", "gitdir: ../clone/.git/worktrees/w\n");
  CHECK(find_commit(dir + "/tree") == "bbbbbbb2");
  write("plain/REVISION", "ccccccc3\r\n");
  CHECK(find_commit(dir + "/plain") == "ccccccc3");
  write("secret/REVISION", "root:x:0:0\n");
  CHECK(find_commit(dir + "/secret").empty());
}

}  // namespace kume::deploys
