#include "store/redis.h"

#include <Poco/Exception.h>
#include <Poco/URI.h>
#include <hiredis/hiredis.h>
#include <poll.h>

#include <algorithm>
#include <optional>

#include "common/environment.h"
#include "store/redis_script.h"

namespace kume::store {
namespace {

struct Location {
  std::string host;
  uint16_t port = 0;
  std::string user;
  std::string password;
  uint64_t database = 0;
};

// No error quotes the URL, as it may hold a password.
Result<Location> parse_url(const std::string& url) try {
  const Poco::URI uri(url);
  Location location{.host = uri.getHost(), .port = uri.getPort() != 0 ? uri.getPort() : uint16_t{6379}};
  const std::string& path = uri.getPath();
  const auto database = path.size() > 1 ? whole_number(path.substr(1)) : 0;
  if (location.host.empty() || !database || url.find_first_of("?#") != std::string::npos) {
    throw Poco::SyntaxException();
  }
  location.database = *database;
  const std::string& login = uri.getUserInfo();
  const size_t colon = login.find(':');
  if (colon != std::string::npos) Poco::URI::decode(login.substr(0, colon), location.user);
  Poco::URI::decode(login.substr(colon + 1), location.password);
  return location;
} catch (const Poco::Exception&) {
  return error(
      "the store's URL is not redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]; in a password, write / ? # % "
      "as %2F %3F %23 %25");
}

using Reply = std::unique_ptr<redisReply, decltype([](redisReply* reply) { ::freeReplyObject(reply); })>;

std::string_view text_of(const redisReply& reply) { return {reply.str, reply.len}; }
std::span<redisReply*> items_of(const redisReply& reply) { return {reply.element, reply.elements}; }

std::optional<Outcome> read_outcome(const redisReply& reply) {
  const auto items = items_of(reply);
  if (items.size() < 3 || items[0]->type != REDIS_REPLY_INTEGER) return std::nullopt;
  Outcome outcome{static_cast<Outcome::Status>(items[0]->integer), items[1]->integer,
                  Lifetime(items[2]->integer)};
  for (size_t at = 3; at + 1 < items.size(); at += 2) {
    outcome.found.push_back({std::string(text_of(*items[at])), Lifetime(items[at + 1]->integer)});
  }
  return outcome;
}

// Whether Redis is starting, busy or full. The other refusals (a replica, a denied or renamed command) are
// worded differently by each version, so they are not listed. Before Redis 7, the code of an error in a
// script follows a preamble.
bool is_temporary(std::string_view refusal) {
  constexpr std::string_view kSigns[] = {"LOADING ", "BUSY ", "OOM ", "MISCONF ", "max number of clients"};
  return std::ranges::any_of(kSigns, [&](auto sign) { return refusal.find(sign) != std::string_view::npos; });
}

class Redis final : public Backend {
 public:
  Redis(Location location, Duration timeout)
      : location_(std::move(location)),
        name_(fmt::format("Redis at {}:{}", location_.host, location_.port)),
        timeout_(timeout) {}

  // A batch is never sent twice: if its reply was cut off, it may have run.
  StoreResult<std::vector<Outcome>> run(std::span<const Operation> batch, TimePoint deadline) override {
    auto outcomes = try_run(batch, deadline);
    if (!outcomes) context_.reset();  // or a late reply would be taken for the next batch's
    return outcomes;
  }

 private:
  StoreResult<std::vector<Outcome>> try_run(std::span<const Operation> batch, TimePoint deadline) {
    if (!is_connected()) KUME_TRY(connect());
    if (Clock::now() > deadline) return error("{} took too long to connect to", name_);
    std::vector<std::string> command{"EVALSHA", script_hash_, "0", std::to_string(kSchemaVersion)};
    for (const Operation& operation : batch) {
      command.insert(command.end(), {std::to_string(static_cast<int>(operation.kind)), operation.key,
                                     operation.value, operation.owner, std::to_string(operation.number),
                                     std::to_string(operation.lifetime.count())});
    }
    Reply reply = KUME_TRY(exchange(command));
    if (reply->type == REDIS_REPLY_ERROR && text_of(*reply).starts_with("NOSCRIPT")) {  // so it did not run
      KUME_TRY(load_script());
      reply = KUME_TRY(exchange(command));
    }
    if (reply->type == REDIS_REPLY_ERROR) return explain(text_of(*reply));
    std::vector<Outcome> outcomes;
    for (const redisReply* item : items_of(*reply)) {
      if (auto outcome = read_outcome(*item)) outcomes.push_back(std::move(*outcome));
    }
    if (outcomes.size() != batch.size()) return error("{} gave a reply of the wrong shape", name_);
    return outcomes;
  }

  // Redis sends nothing between requests, so a readable socket means that it closed the connection.
  bool is_connected() const {
    if (!context_) return false;
    pollfd query{.fd = context_->fd, .events = POLLIN};
    return ::poll(&query, 1, 0) == 0;
  }

  StoreResult<> connect() {
    const int64_t us = timeout_ / std::chrono::microseconds(1);
    const timeval timeout{.tv_sec = us / 1'000'000, .tv_usec = us % 1'000'000};
    context_.reset(::redisConnectWithTimeout(location_.host.c_str(), location_.port, timeout));
    if (!context_ || context_->err != 0 || ::redisSetTimeout(context_.get(), timeout) != REDIS_OK) {
      return error("cannot connect to {}: {}", name_, context_ ? context_->errstr : "out of memory");
    }
    ::redisEnableKeepAlive(context_.get());
    if (!location_.user.empty()) {
      KUME_TRY(ask({"AUTH", location_.user, location_.password}));
    } else if (!location_.password.empty()) {
      KUME_TRY(ask({"AUTH", location_.password}));
    }
    if (location_.database != 0) KUME_TRY(ask({"SELECT", std::to_string(location_.database)}));
    return load_script();
  }

  StoreResult<> load_script() {
    script_hash_ = KUME_TRY(ask({"SCRIPT", "LOAD", std::string(kRedisScript)}));
    return {};
  }

  StoreResult<std::string> ask(const std::vector<std::string>& command) {
    const Reply reply = KUME_TRY(exchange(command));
    if (reply->type == REDIS_REPLY_ERROR) return explain(text_of(*reply));
    return std::string(text_of(*reply));
  }

  StoreResult<Reply> exchange(const std::vector<std::string>& command) {
    std::vector<const char*> words;
    std::vector<size_t> sizes;
    for (const std::string& word : command) {
      words.push_back(word.data());
      sizes.push_back(word.size());
    }
    Reply reply(static_cast<redisReply*>(
        ::redisCommandArgv(context_.get(), static_cast<int>(words.size()), words.data(), sizes.data())));
    if (reply) return reply;
    const bool timed_out = context_->err == REDIS_ERR_IO && errno == EAGAIN;
    if (context_->err == REDIS_ERR_PROTOCOL) {
      return permanent(error("{} is another kind of server: {}", name_, context_->errstr));
    }
    return error("{} did not answer: {}", name_, timed_out ? "timed out" : context_->errstr);
  }

  StoreError explain(std::string_view refusal) const {
    constexpr std::string_view kSchema = "SCHEMA ";
    if (refusal.starts_with(kSchema)) return unknown_schema(name_, refusal.substr(kSchema.size()));
    // An "unknown command" error goes on to quote the arguments, a password among them.
    const Error failure = error("{} refused: {}", name_, refusal.substr(0, refusal.find(", with args")));
    return is_temporary(refusal) ? StoreError(failure) : permanent(failure);
  }

  Location location_;
  std::string name_;
  Duration timeout_;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_{nullptr, ::redisFree};
  std::string script_hash_;
};

}  // namespace

Result<std::unique_ptr<Backend>> make_redis(const std::string& url, Duration timeout) {
  Location location = KUME_TRY(parse_url(url));
  return std::unique_ptr<Backend>(std::make_unique<Redis>(std::move(location), timeout));
}

}  // namespace kume::store
