#include "runtime/sensors/file_changes.h"

#include <algorithm>

#include "runtime/sensors/tree_watch.h"

namespace kume::runtime {
namespace {

using namespace std::chrono_literals;

// A restart waits for a pause twice as long as the changes have gone on, within these bounds. So one save is
// quick, and a checkout or a build gives one or two restarts.
constexpr Duration kShortestQuiet = 5ms;
constexpr Duration kLongestQuiet = 250ms;
constexpr Duration kLongestDelay = 3s;  // for changes that never pause

// What Kume itself writes, and the configuration, which only `reload` applies.
std::vector<std::string> own_files(const HostInfo& host, const config::Config& settings,
                                   const config::Service& spec) {
  std::vector<std::string> paths{host.state_dir,    host.runtime_dir.path, host.runtime_dir.config,
                                 settings.logs.dir, spec.logs.dir,         settings.status.token_file,
                                 "/proc/self/fd/1", "/proc/self/fd/2"};
  for (const config::Listen& listen : spec.process.listen) paths.push_back(listen.address.path);
  std::erase_if(paths, [](const std::string& path) { return !path.starts_with('/'); });
  return paths;
}

// When the service last read its files. They may have changed since, while no supervisor was watching.
WallTime last_start(const core::Service& service) {
  TimePoint oldest = Clock::now();
  for (const core::Slot& slot : service.slots()) {
    if (slot.current || slot.last_exit)
      oldest = std::min(oldest, slot.current ? slot.current->started : slot.last_exit->at);
  }
  return WallClock::now() - (Clock::now() - oldest);
}

}  // namespace

// The loop's side of one service's TreeWatch.
class FileChanges::ServiceWatch {
 public:
  ServiceWatch(FileChanges& owner, const core::Service& service, TreeWatch::Settings settings)
      : owner_(owner),
        name_(service.name()),
        settings_(std::move(settings)),
        generation_(service.state().generation),
        tree_(std::make_shared<TreeWatch>(settings_)) {
    on_pool([tree = tree_, since = last_start(service)] { return tree->start(since); });
  }

  // Closing an inotify descriptor takes milliseconds.
  ~ServiceWatch() {
    readable_.reset();
    job_.reset();
    owner_.pool_.post(key(), [tree = std::move(tree_)]() mutable { tree.reset(); });
  }

  // After a fault, each restart tries again.
  bool is_current(const core::Service& service, const TreeWatch::Settings& settings) const {
    return settings == settings_ && (fault_.empty() || service.state().generation == generation_);
  }

 private:
  std::string key() const { return "watch/" + name_; }

  void on_pool(std::function<TreeWatch::Findings()> work) {
    readable_.reset();
    job_ =
        owner_.pool_.run(key(), std::move(work), [this](const TreeWatch::Findings& found) { take(found); });
  }

  void take(const TreeWatch::Findings& found) {
    if (found.fault && std::exchange(fault_, found.fault->message) != fault_) {
      owner_.log_.write({.level = logs::Level::error,
                         .kind = logs::EventKind::watch,
                         .service = name_,
                         .message = fault_,
                         .public_message = "not every file is watched"});
    }
    if (found.changed) delay_restart(*found.changed, found.removed);
    if (tree_->fd() < 0) return;
    readable_.emplace(owner_.loop_, tree_->fd(), EPOLLIN,
                      [this](uint32_t) { on_pool([tree = tree_] { return tree->read(); }); });
  }

  void delay_restart(const std::string& path, bool removed) {
    const TimePoint now = Clock::now();
    if (now - std::exchange(last_change_, now) > kLongestQuiet) burst_began_ = now;
    if (!timer_.armed()) deadline_ = now + kLongestDelay;
    // Editors and builds remove a file before they write it anew.
    const Duration pause = removed ? kLongestQuiet : 2 * (now - burst_began_);
    timer_.at(std::min(deadline_, now + std::clamp(pause, kShortestQuiet, kLongestQuiet)));
    changed_ = path;
  }

  void restart() {
    owner_.log_.write(
        {.kind = logs::EventKind::watch,
         .service = name_,
         .message = fmt::format("restarting, as {} changed", changed_.empty() ? "many files" : changed_),
         .public_message = "restarting, as a file changed"});
    owner_.submit_({.verb = Command::Verb::restart, .services = {name_}, .watched = true});
  }

  FileChanges& owner_;
  std::string name_;
  TreeWatch::Settings settings_;
  int generation_;
  std::shared_ptr<TreeWatch> tree_;  // while `job_` runs, it is the pool's
  BlockingPool::Job job_;
  std::optional<Watch> readable_;
  std::string fault_;
  std::string changed_;
  TimePoint burst_began_;
  TimePoint last_change_;
  TimePoint deadline_;
  Timer timer_{owner_.loop_, [this] { restart(); }};
};

FileChanges::FileChanges(EventLoop& loop, BlockingPool& pool, const SharedHost& host,
                         const core::Cluster& cluster, const Releases& releases, EventLog& log, Submit submit)
    : loop_(loop),
      pool_(pool),
      host_(host),
      cluster_(cluster),
      releases_(releases),
      log_(log),
      submit_(std::move(submit)) {}

FileChanges::~FileChanges() = default;

void FileChanges::on_service_changed(const std::string& name) {
  const core::Service* service = cluster_.services().find(name);
  const bool wanted = service != nullptr && !service->policy().watch.empty() && !service->is_down() &&
                      service->state().mode != core::Mode::waiting;
  const auto release = wanted ? releases_.find(name, service->state().generation) : nullptr;
  if (!release) return void(watches_.erase(name));
  TreeWatch::Settings settings{release->location.dir, service->policy().watch,
                               own_files(*host_, cluster_.settings(), service->spec())};
  std::unique_ptr<ServiceWatch>& watch = watches_[name];
  if (watch && watch->is_current(*service, settings)) return;
  watch.reset();  // first, so that its inotify watches are free again
  watch = std::make_unique<ServiceWatch>(*this, *service, std::move(settings));
}

}  // namespace kume::runtime
