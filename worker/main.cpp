#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include "base/log.h"
#include "common/environment.h"
#include "common/file.h"
#include "common/notifier.h"
#include "loop_monitor.h"
#include "options.h"
#include "routes/holds.h"
#include "routes/public_routes.h"

namespace kume {
namespace {

constexpr size_t kQueuePerThread = 8;
constexpr int kPoolNice = 5;  // so that the event loop runs ahead of scrypt
// Accepting waits this long for the store to open, so that a worker that refuses its store takes no request.
constexpr Duration kWaitForStore = std::chrono::milliseconds(100);

// Call it before any thread starts, so that all of them block these signals.
Result<Fd> catch_stop_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a store that may grow no more is full, which is no reason to die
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

std::string store_location(const Options& options) {
  if (!options.store.empty()) return options.store;
  const std::string_view state_dir = environment("KUME_STATE_DIR");
  if (!state_dir.empty()) return fmt::format("sqlite:{}/odunc.db", state_dir);
  log_message("the store is in memory and ends with this process; --store sqlite:PATH keeps it");
  return "sqlite::memory:";
}

// Gives the exit status.
Result<int> serve(const Options& options, std::unique_ptr<store::Backend> backend) {
  const Fd signals = KUME_TRY(catch_stop_signals());
  allow_many_connections();
  http::Listeners listeners = KUME_TRY(http::open_listeners(options.listen));
  if (!listeners.shared) log_message("listening on {}", options.listen.text());
  Peers peers;
  if (const Result<> joined = peers.join(); !joined)
    log_message("{}; going on without it", joined.error().message);

  EventLoop loop;
  const LoopMonitor monitor(loop, peers);
  Notifier notifier(loop);
  http::AnswerMeter meter(notifier);
  // Another manager, such as systemd, would not know the message.
  if (const Result<> shared = environment("KUME_PEERS").empty() ? Result<>() : meter.share(); !shared)
    log_message("{}; going on without them", shared.error().message);
  store::Store store(loop, std::move(backend), options.store_timeout);
  // A store that is down may come back. A permanent error fails the start, and with it a rollout.
  enum class Verdict { kPending, kUsable, kWrong } verdict = Verdict::kPending;
  store.open([&](const store::StoreResult<store::Outcome>& opened) {
    verdict = !opened && opened.error().kind == store::StoreError::Kind::kPermanent ? Verdict::kWrong
                                                                                    : Verdict::kUsable;
  });
  ThreadPool pool(loop, {.threads = options.pool_threads,
                         .queue = options.pool_queue.value_or(kQueuePerThread * options.pool_threads),
                         .nice = kPoolNice,
                         .on_queue_change = [&](size_t jobs) { publish(peers.self().pool_queue, jobs); }});
  const routes::Services services(pool, store);
  routes::Router router;
  routes::PublicRoutes public_routes(router, services, peers);
  routes::AttemptLimiter attempts(loop, services, options.policy);
  const routes::Members members(router, services, attempts, options.policy);
  const routes::Holds holds(router, services, members, options.policy);

  Timer store_wait(loop, [] {});
  store_wait.after(kWaitForStore);
  while (verdict == Verdict::kPending && store_wait.armed()) loop.run_once();
  if (verdict == Verdict::kWrong) return 1;

  http::Server server(loop, peers, meter, std::move(listeners), options.timeouts, std::ref(router));
  int interrupts = 0;
  const Watch stop(loop, signals.get(), EPOLLIN, [&](uint32_t) {
    signalfd_siginfo signal{};
    if (::read(signals.get(), &signal, sizeof signal) != sizeof signal) return;
    if (signal.ssi_signo == SIGINT && ++interrupts == 2) std::_Exit(128 + SIGINT);
    server.drain();
  });
  while (verdict == Verdict::kPending && !server.drained()) loop.run_once();
  if (verdict == Verdict::kUsable) notifier.send("READY=1");
  if (verdict == Verdict::kWrong) server.drain();
  while (!server.drained()) loop.run_once();

  const int status = verdict == Verdict::kWrong ? 1 : 0;
  if (!pool.idle() || !store.idle()) std::_Exit(status);  // no client awaits the jobs that still run
  return status;
}

int complain(const Error& failure, int status) {
  log_message("{}", failure.message);
  return status;
}

int run(int argc, char** argv) try {
  const Result<Options> options = parse_options(argc, argv);
  if (!options) return complain(options.error(), 2);
  if (!options->text_to_print.empty()) return write_all(STDOUT_FILENO, options->text_to_print) ? 0 : 1;
  auto backend = store::make_backend(store_location(*options), options->store_timeout);
  if (!backend) return complain(backend.error(), 2);
  const Result<int> status = serve(*options, std::move(*backend));
  return status ? *status : complain(status.error(), 1);
} catch (const std::system_error& failure) {
  return complain({failure.what()}, 1);
}

}  // namespace
}  // namespace kume

int main(int argc, char** argv) { return kume::run(argc, argv); }
