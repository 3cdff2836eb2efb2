#include "probes/prober.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "catch.h"
#include "common/file.h"

using namespace kume;
using namespace kume::probes;
using namespace std::literals;
using Kind = Verdict::Kind;

namespace {

constexpr std::string_view kGood = "HTTP/1.1 200 OK\r\n\r\n";
constexpr std::string_view kBad = "HTTP/1.1 503 Unavailable\r\n\r\n";

// Processes that share one listener, as a service's workers do.
class Pool {
 public:
  explicit Pool(const std::string& host = "127.0.0.1") {
    address = host == "unix" ? Address{.path = fmt::format("/tmp/kume-probe-{}.sock", ::getpid())}
                             : Address{.host = host};
    const SocketAddress raw = *socket_address(address);
    listener.reset(::socket(raw.family(), SOCK_STREAM, 0));
    if (::bind(listener.get(), raw.get(), raw.size) != 0 || ::listen(listener.get(), 512) != 0)
      listener.reset();
    if (listener) address = *local_address(listener.get());
  }

  ~Pool() {
    for (const pid_t pid : pids_) {
      ::kill(pid, SIGKILL);
      ::waitpid(pid, nullptr, 0);
    }
    if (address.is_unix()) ::unlink(address.path.c_str());
  }

  Request spawn(const std::function<void()>& body) {
    const uint64_t tag = uint64_t{1} << 62 | uint64_t{0x7e57} << 40 | ::getpid() << 8 | pids_.size();
    const pid_t pid = ::fork();
    REQUIRE(pid >= 0);
    if (pid == 0) {
      const rlimit limit{tag, RLIM_INFINITY};
      ::setrlimit(RLIMIT_LOCKS, &limit);
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      std::signal(SIGPIPE, SIG_IGN);
      body();
      ::_exit(0);
    }
    pids_.push_back(pid);
    return {.probe = {.target = "/", .timeout = 20s}, .tag = tag, .pid = pid, .listeners = {address}};
  }

  // Takes one connection at a time, and gives `kBad` to a request that lacks `expected`.
  void serve(std::string_view answer, std::string_view expected = "GET /") const {
    while (true) {
      const Fd connection(::accept(listener.get(), nullptr, nullptr));
      std::string request;
      for (char byte = 0; !request.ends_with("\r\n\r\n") && ::read(connection.get(), &byte, 1) == 1;)
        request += byte;
      (void)write_all(connection.get(), request.find(expected) == std::string::npos ? kBad : answer);
    }
  }

  Request server(std::string_view answer, std::string_view expected = "GET /") {
    return spawn([&] { serve(answer, expected); });
  }

  Address address;
  Fd listener;

 private:
  std::vector<pid_t> pids_;
};

std::vector<Verdict> probe_together(const std::vector<Request>& requests) {
  EventLoop loop;
  const auto prober = Prober::create(loop);
  std::vector<Verdict> verdicts(requests.size());
  size_t left = requests.size();
  for (size_t index = 0; index < requests.size(); ++index) {
    prober->run(requests[index], [&, index](Verdict given) {
      verdicts[index] = std::move(given);
      --left;
    });
  }
  while (left > 0) loop.run_once();
  return verdicts;
}

Verdict probe(const Request& request) { return probe_together({request}).front(); }

Request with_timeout(Request request, Duration timeout) {
  request.probe.timeout = timeout;
  return request;
}

}  // namespace

TEST_CASE("an answer is judged by its status") {
  const auto [answer, reason] = GENERATE(table<std::string, std::string>({
      {"HTTP/1.0 302 Found\nLocation: /\n\n", ""},
      {"HTTP/1.1\t200\tOK\r\n\r\n", ""},
      {"HTTP/1.1 204\r\n\r\n", ""},
      {"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 500 Oops\r\n\r\n", "HTTP status 500"},
      {"HTTP/1.1 404 Not Found\r\n\r\n", "HTTP status 404"},
      {"HTTP/1.1 200 OK\r\n", "the connection was closed without an answer"},
      {"-ERR unknown command\r\n", "the answer is not HTTP"},
      {"HTTP/1.1 abc\r\n\r\n", "the answer is not HTTP"},
      {"HTTP/1.1 200 OK\r\nX: " + std::string(70'000, 'x'),
       "the head of the answer is longer than 65536 bytes"},
  }));
  Pool pool;
  const Verdict verdict = probe(pool.server(answer));
  CHECK(verdict.reason == reason);
  CHECK(verdict.kind == (reason.empty() ? Kind::passed : Kind::failed));
}

TEST_CASE("the path, login, headers and statuses are the user's") {
  Pool pool;
  Request request =
      pool.server("HTTP/1.1 401 Who\r\n\r\n",
                  "GET /a%2Fb%20%C4%9F?x=1 HTTP/1.1\r\nHost: example\r\nAuthorization: Basic dTpwQA==\r\n");
  request.probe.target = fmt::format("http://u:p%40@localhost:{}/a%2Fb ğ?x=1#top", pool.address.port);
  request.probe.headers = {{"Host", "example"}};
  request.probe.status = {401};
  CHECK(probe(request).kind == Kind::passed);
  request.probe.headers["X-Token"] = "a\r\nb: c";
  CHECK(probe(request).reason == "the header X-Token holds a line break");
  for (const char* bad : {"https://localhost/", "http://", "http://localhost:x/", "", "health"}) {
    request.probe.target = bad;
    CHECK(probe(request).reason.starts_with("the target is not"));
  }
}

TEST_CASE("a tcp probe passes while something listens") {
  Pool pool(GENERATE("127.0.0.1", "unix"));
  const Request request{
      .probe = {.kind = config::Probe::Kind::tcp, .target = pool.address.text(), .timeout = 20s}};
  CHECK(probe(request).kind == Kind::passed);
  pool.listener.reset();
  CHECK(probe(request).reason == "cannot connect: Connection refused");
}

TEST_CASE("a reason does not quote a target that is no address") {
  for (const std::string& target : {std::string("secret"), "unix:/" + std::string(200, 's')}) {
    CHECK(probe({.probe = {.kind = config::Probe::Kind::tcp, .target = target, .timeout = 20s}}).reason ==
          "the target is not an address, or its host cannot be resolved");
  }
}

TEST_CASE("on a shared listener, each worker answers for itself") {
  Pool pool(GENERATE("127.0.0.1", "::1", "unix"));
  if (!pool.listener) return;  // no IPv6 here
  const int defer = GENERATE(0, 30);
  ::setsockopt(pool.listener.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &defer, sizeof defer);
  std::vector<Request> workers(12);
  for (size_t slot = 0; slot < workers.size(); ++slot)
    workers[slot] = pool.server(slot % 3 == 0 ? kBad : kGood);
  const std::vector<Verdict> verdicts = probe_together(workers);
  for (size_t slot = 0; slot < workers.size(); ++slot) {
    CHECK(verdicts[slot].reason == (slot % 3 == 0 ? "HTTP status 503" : ""));
    CHECK(probe(workers[slot]).reason == verdicts[slot].reason);
  }
}

TEST_CASE("a worker's child answers for it") {
  Pool pool;
  pool.server(kBad);
  const Request wrapper = pool.spawn([&] {
    if (::fork() != 0) ::pause();
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    pool.serve(kGood);
  });
  CHECK(probe(wrapper).kind == Kind::passed);
}

TEST_CASE("a sibling's answer is not taken for that of a worker that is still starting") {
  Pool pool;
  pool.server(kGood);
  Request starting = with_timeout(pool.spawn([] {
    while (true) ::usleep(1000);
  }),
                                  700ms);
  if (GENERATE(false, true)) starting.probe.target = fmt::format("http://localhost:{}", pool.address.port);
  CHECK(probe(starting).kind == Kind::unknown);
}

TEST_CASE("a connection that nobody accepts is a failure") {
  Pool pool;
  Request request = with_timeout(pool.spawn([] { ::pause(); }), 100ms);
  CHECK(probe(request).reason == "no worker accepted a connection within 100ms");
  request.alone = true;
  CHECK(probe(request).reason == "no answer within 100ms");
}

#ifndef __SANITIZE_THREAD__  // whose own thread keeps waking in the frozen worker
TEST_CASE("a frozen worker fails, though its siblings take every connection") {
  Pool pool;
  pool.server(kGood);
  const Request stuck = with_timeout(pool.spawn([] { ::pause(); }), 700ms);
  Verdict verdict;
  for (int tries = 0; tries < 10 && verdict.kind == Kind::unknown; ++tries) verdict = probe(stuck);
  CHECK(verdict.reason.starts_with("it is frozen"));
}
#endif

TEST_CASE("a worker that sleeps at the back of an exclusive line is not frozen") {
  Pool pool;
  pool.server(kGood);
  const Request last = pool.spawn([] {
    const int epoll = ::epoll_create1(0);
    epoll_event event{.events = EPOLLIN | EPOLLEXCLUSIVE};
    ::epoll_ctl(epoll, EPOLL_CTL_ADD, ::socket(AF_INET, SOCK_DGRAM, 0), &event);
    ::epoll_wait(epoll, &event, 1, -1);
  });
  CHECK(probe(with_timeout(last, 700ms)).kind == Kind::unknown);
}

TEST_CASE("a prober can be destroyed with probes under way") {
  Pool pool;
  EventLoop loop;
  auto prober = Prober::create(loop);
  bool called = false;
  prober->run(with_timeout(pool.spawn([] { ::pause(); }), 1h), [&](const Verdict&) { called = true; });
  prober->run({}, [&](const Verdict&) { called = true; });
  prober.reset();
  loop.post([] {});
  loop.run_once();
  CHECK(!called);
}
