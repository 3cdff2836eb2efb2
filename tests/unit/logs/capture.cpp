#include "logs/capture.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <random>
#include <thread>

#include "fixture.h"
#include "logs/directory.h"
#include "logs/spool.h"

using namespace kume;
using namespace kume::logs;
using namespace kume::logs::test;
using namespace std::literals;
using config::LogFormat;

namespace {

struct Pipe {
  Pipe() {
    int ends[2];
    REQUIRE(::pipe(ends) == 0);
    ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
    read.reset(ends[0]);
    write.reset(ends[1]);
  }
  Fd read;
  Fd write;
};

// The service "web" with one source, whose id is 1.
struct Rig : Scratch {
  void open(bool attach = true) {
    capture.reset();
    capture = *Capture::open(loop, spool.get());
    capture->configure("", settings);
    capture->configure("web", settings);
    if (attach) capture->attach({1, "web", 0, 3070, out.read.get(), err.read.get()});
    capture->resume();
  }

  void send(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += 50'000) {
      REQUIRE(write_all(out.write.get(), bytes.substr(at, 50'000)));
      capture->flush();
    }
  }

  Lines logged() const { return texts({.logs = {{dir, "web"}}}); }

  size_t spool_bytes() const {
    struct stat status{};
    ::fstat(spool.get(), &status);
    return status.st_blocks * 512;
  }

  config::Logs settings{.dir = dir, .console = false, .max_size = 1 << 30, .keep = 1000};
  Fd spool = *create_spool();
  Pipe out;
  Pipe err;
  EventLoop loop;
  std::unique_ptr<Capture> capture;
};

std::string numbered(size_t number) { return std::to_string(number) + std::string(number % 150, '.'); }

}  // namespace

TEST_CASE_METHOD(Rig, "a line stays whole up to the limit, and is cut between characters beyond it") {
  settings.format = GENERATE(LogFormat::text, LogFormat::json, LogFormat::raw);
  open();
  const std::string longest(kMaxLine, 'x');
  send("a\n" + longest + "\n" + longest.substr(1) + "ğ" + longest + "\n\nend");
  capture->detach(1);
  const bool right =
      logged() == Lines{"a", longest, longest.substr(1), "ğ" + longest.substr(2), "xx", "", "end"};
  CHECK(right);
}

TEST_CASE_METHOD(Rig, "an unfinished line waits in the spool for the next capture") {
  open();
  send("one\ntw");
  REQUIRE(write_all(err.write.get(), "oops\nbad"));
  CHECK(capture->last_lines(1) == Lines{"one", "oops", "tw", "bad"});
  open();
  send("o\n");
  CHECK(logged() == Lines{"one", "oops", "two"});
  open(false);
  CHECK(logged() == Lines{"one", "oops", "two", "bad"});
}

TEST_CASE_METHOD(Rig, "rotation keeps to the size and the count") {
  settings = {.dir = dir, .console = false, .format = LogFormat::raw, .max_size = 4, .keep = 2};
  append("web.log.3", "from when more were kept\n");
  open();
  send("1\n2\n3\n4\nlonger\n5\n");
  CHECK(read("web.log.2") == "3\n4\n");
  CHECK(read("web.log.1") == "longer\n");
  CHECK(read("web.log") == "5\n");
  CHECK(::access(path("web.log.3").c_str(), F_OK) != 0);

  settings.keep = 0;
  capture->configure("web", settings);
  send("6\n7\n");
  CHECK(logged() == Lines{"7"});
}

TEST_CASE_METHOD(Rig, "a link in the log's place is not written through") {
  append("victim", "");
  const auto plant = GENERATE(&::symlink, &::link);
  REQUIRE(plant(path("victim").c_str(), path("web.log").c_str()) == 0);
  open();
  send("hello\n");
  CHECK(read("victim").empty());
  CHECK(logged() == Lines{"hello"});
}

TEST_CASE_METHOD(Scratch, "a symlink on the way to the logs is followed only if it is ours") {
  REQUIRE(::symlink(".", path("link").c_str()) == 0);
  CHECK(open_log_directory(path("link/a/b")));
  CHECK(::access(path("a/b").c_str(), F_OK) == 0);
  if (::lchown(path("link").c_str(), 12345, 12345) == 0) CHECK(!open_log_directory(path("link/a/b")));
}

TEST_CASE_METHOD(Rig, "a failed write tears no line, and is owned up to") {
  settings.format = LogFormat::raw;
  open();
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{4 << 20, usual.rlim_max};
  append("web.log", std::string(small.rlim_cur - 7, 'x') + "\n");
  ::setrlimit(RLIMIT_FSIZE, &small);
  send("one\ntwo\nthree\n");
  ::setrlimit(RLIMIT_FSIZE, &usual);
  send("four\n");
  const Lines lines = texts({.logs = {{dir, "web"}}, .last = 3});
  CHECK(lines ==
        Lines{"one", "dropped 2 lines: cannot write " + path("web.log") + ": File too large", "four"});
  open();
  CHECK(capture->dropped().at("web").file == 2);
}

TEST_CASE_METHOD(Rig, "the spool gives its memory back") {
  open();
  send(std::string(kMaxLine, 'x') + "\nrest");
  CHECK(spool_bytes() > kMaxLine);
  loop.run_once();  // nothing but its timer is left to wake it
  CHECK(spool_bytes() <= 4 * static_cast<size_t>(::getpagesize()));
  send("\n");
  CHECK(logged().back() == "rest");
}

TEST_CASE_METHOD(Rig, "a spool of another version is refused") {
  REQUIRE(::pwrite(spool.get(), "\x7f", 1, 0) == 1);
  CHECK(!Capture::open(loop, spool.get()));
}

TEST_CASE_METHOD(Rig, "kills at random moments lose and double nothing") {
  settings.format = GENERATE(LogFormat::text, LogFormat::json, LogFormat::raw);
  settings.max_size = 300'000;
  const auto follower = open_reader({.logs = {{dir, "web"}}, .follow = true});

  const pid_t writer = ::fork();
  REQUIRE(writer >= 0);
  constexpr size_t kCount = 300'000;
  std::string content;
  if (writer == 0) {
    out.read.reset();
    for (size_t number = 0; number < kCount; ++number) content += numbered(number) + "\n";
    ::_exit(write_all(out.write.get(), content) ? 0 : 1);
  }

  std::minstd_rand random(std::random_device{}());
  int kills = 0;
  for (const TimePoint began = Clock::now(); ::waitpid(writer, nullptr, WNOHANG) == 0; ++kills) {
    // Lives grow longer, or on a slow or busy machine none would get a write done.
    const Duration longest = std::min<Duration>(1ms + (Clock::now() - began) / 1000, 500ms);
    const pid_t keeper = ::fork();
    REQUIRE(keeper >= 0);
    if (keeper == 0) {
      // A timer's signal lands on any instruction, even where there is only one CPU.
      sigevent kill{.sigev_signo = SIGKILL, .sigev_notify = SIGEV_SIGNAL};
      const itimerspec when{.it_value = {0, static_cast<long>(1 + random() % longest.count())}};
      timer_t timer{};
      if (::timer_create(CLOCK_MONOTONIC, &kill, &timer) != 0) ::_exit(1);
      EventLoop own;
      ::timer_settime(timer, 0, &when, nullptr);
      capture = *Capture::open(own, spool.get());
      capture->configure("web", settings);
      capture->attach({1, "web", 0, 3070, out.read.get(), err.read.get()});
      capture->resume();
      while (true) own.run_once();
    }
    random.discard(1);
    int status = 0;
    ::waitpid(keeper, &status, 0);
    REQUIRE(WTERMSIG(status) == SIGKILL);
  }
  open();
  capture->detach(1);

  CHECK(kills > 10);
  const Lines lines = texts(*follower);
  REQUIRE(lines.size() == kCount);
  for (size_t number = 0; number < kCount; ++number) {
    if (lines[number] != numbered(number)) FAIL("line " << number << " is " << lines[number]);
  }
}

TEST_CASE_METHOD(Rig, "a follower misses nothing while files rotate under it") {
  settings.max_size = 20'000;
  open();
  const auto follower = open_reader({.logs = {{dir, "web"}}, .follow = true});
  Lines sent;
  for (size_t number = 0; number < 20'000; ++number) sent.push_back(numbered(number));
  std::atomic<bool> done = false;
  std::jthread writer([&] {
    for (const std::string& line : sent) {
      if (write_all(out.write.get(), line + "\n")) capture->last_lines(1);
    }
    done = true;
  });
  Lines seen;
  for (bool last = false; !last;) {
    last = done;
    for (std::string& line : texts(*follower)) seen.push_back(std::move(line));
  }
  CHECK(seen.size() == sent.size());
  CHECK((seen == sent));
}
