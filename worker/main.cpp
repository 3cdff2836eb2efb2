#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include "base/say.h"
#include "common/notifier.h"
#include "options.h"
#include "routes/desk.h"
#include "vitals.h"

namespace kume {
namespace {

constexpr size_t kQueuePerThread = 8;
constexpr int kPoolNice = 5;  // the loop's short turns go ahead of scrypt

// Call it before any thread starts, so that all of them block these signals.
Result<Fd> catch_stop_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t stop;
  ::sigemptyset(&stop);
  ::sigaddset(&stop, SIGTERM);
  ::sigaddset(&stop, SIGINT);
  ::sigprocmask(SIG_BLOCK, &stop, nullptr);
  Fd signals(::signalfd(-1, &stop, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals) return errno_error("cannot catch signals");
  return signals;
}

void allow_many_connections() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

Result<> serve(const Options& options) {
  const Fd signals = KUME_TRY(catch_stop_signals());
  allow_many_connections();
  http::Listeners listeners = KUME_TRY(http::open_listeners(options.listen));
  if (!listeners.shared) say("listening on {}", options.listen.text());
  Peers peers;
  if (const Result<> joined = peers.join(); !joined) say("{}; going on without it", joined.error().message);

  EventLoop loop;
  const Vitals vitals(loop, peers);
  Notifier notifier(loop);
  ThreadPool pool(loop, {.threads = options.pool_threads,
                         .queue = options.pool_queue.value_or(kQueuePerThread * options.pool_threads),
                         .nice = kPoolNice,
                         .on_queue_change = [&](size_t jobs) { publish(peers.self().pool_queue, jobs); }});
  const routes::Services services(pool);
  routes::Router router;
  routes::Desk desk(router, services, peers);
  http::Server server(loop, peers, std::move(listeners), options.timeouts, std::ref(router));

  int interrupts = 0;
  const Watch stop(loop, signals.get(), EPOLLIN, [&](uint32_t) {
    signalfd_siginfo signal{};
    if (::read(signals.get(), &signal, sizeof signal) != sizeof signal) return;
    if (signal.ssi_signo == SIGINT && ++interrupts == 2) std::_Exit(128 + SIGINT);
    server.drain();
  });
  notifier.send("READY=1");
  while (!server.drained()) loop.run_once();
  if (!pool.idle()) std::_Exit(0);  // nobody is left to hear what it is working on
  return {};
}

}  // namespace
}  // namespace kume

int main(int argc, char** argv) {
  using namespace kume;
  const Result<Options> options = parse_options(argc, argv);
  if (!options) {
    say("{}", options.error().message);
    return 2;
  }
  try {
    const Result<> done =
        options->text_to_print.empty() ? serve(*options) : write_all(STDOUT_FILENO, options->text_to_print);
    if (done) return 0;
    say("{}", done.error().message);
  } catch (const std::system_error& failure) {
    say("{}", failure.what());
  }
  return 1;
}
