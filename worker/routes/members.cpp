#include "routes/members.h"

#include <strings.h>

#include <algorithm>
#include <cctype>

#include "common/environment.h"
#include "routes/json.h"

namespace kume::routes {
namespace {

using http::Reply;
using http::Request;
using store::Outcome;
using Kind = store::Operation::Kind;
using Status = Outcome::Status;

bool is_name(std::string_view text) {
  return !text.empty() && text.size() <= 64 && text.front() != ' ' && text.back() != ' ' &&
         std::none_of(text.begin(), text.end(), [](unsigned char byte) { return std::iscntrl(byte); });
}
// scrypt pads a short password with NULs, so those that differ only in NULs at the end would be the same.
bool is_password(std::string_view text) {
  return !text.empty() && text.size() <= 1024 && text.find('\0') == std::string_view::npos;
}

constexpr Field kName{"uye", is_name, "must be 1 to 64 bytes, with no control character or outer space"};
constexpr Field kPassword{"parola", is_password, "must be 1 to 1024 bytes, with no NUL"};

// What is kept of a password, as `COST:SALT:KEY`.
struct PasswordRecord {
  uint64_t log2_n = 0;
  std::string salt;
  std::string key;

  static PasswordRecord parse(const std::string& text) {
    const size_t first = text.find(':');
    const size_t last = text.rfind(':');
    return {std::min(whole_number(text.substr(0, first)).value_or(0), kMostPasswordCost),
            text.substr(first + 1, last - first - 1), text.substr(last + 1)};
  }
  std::string text() const { return fmt::format("{}:{}:{}", log2_n, salt, key); }
  ScryptCost cost() const { return {.n = uint64_t{1} << log2_n, .r = 8, .p = 5}; }
};

std::string member_key(const std::string& name) { return "member:" + name; }
// Only a token's hash is stored, so a copy of the store logs nobody in.
std::string login_key(std::string_view token) { return "login:" + sha256(token); }

void unauthorized(const Reply& reply, std::string_view code) {
  reply.fail(401, code, "WWW-Authenticate: Bearer\r\n");
}

// Carries out an operation on the request's login, and answers 401 if there is none.
void with_login(const Services& services, const Request& request, const Reply& reply, Kind kind,
                std::function<void(const Outcome&)> then) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string& field = request.authorization;
  const size_t token = field.find_first_not_of(' ', kScheme.size());
  if (token == std::string::npos || ::strncasecmp(field.c_str(), kScheme.data(), kScheme.size()) != 0) {
    return unauthorized(reply, "oturum_yok");
  }
  services.query(reply, {kind, login_key(field.substr(token))},
                 [reply, then = std::move(then)](const Outcome& login) {
                   if (login.status != Status::kDone) return unauthorized(reply, "oturum_yok");
                   then(login);
                 });
}

}  // namespace

Members::Members(Router& router, const Services& services, AttemptLimiter& attempts, const Policy& policy)
    : services_(services), attempts_(attempts), policy_(policy) {
  router.add("POST", "/uye/kayit", [this](const Request& request, const Reply& reply) {
    const auto fields = read_fields(request, reply, {kName, kPassword});
    if (!fields) return;
    attempts_.admit_registration(request, reply, [this, fields](const AttemptLimiter::Attempt& admitted) {
      register_if_free({admitted, fields->front(), fields->back()});
    });
  });
  router.add("POST", "/uye/giris", [this](const Request& request, const Reply& reply) {
    const auto fields = read_fields(request, reply, {kName, kPassword});
    if (!fields) return;
    attempts_.admit_login(request, reply, fields->front(),
                          [this, fields](const AttemptLimiter::Attempt& admitted) {
                            check_password({admitted, fields->front(), fields->back()});
                          });
  });
  router.add("POST", "/uye/cikis", [this](const Request& request, const Reply& reply) {
    with_login(services_, request, reply, Kind::kRemove,
               [reply](const Outcome&) { reply.send({200, "{}"}); });
  });
  router.add("GET", "/uye/ben", [this](const Request& request, const Reply& reply) {
    authenticate(request, reply,
                 [reply](const std::string& name) { reply.send({200, json_object("uye", name)}); });
  });
}

void Members::authenticate(const Request& request, const Reply& reply,
                           std::function<void(const std::string&)> then) const {
  with_login(services_, request, reply, Kind::kGet,
             [then = std::move(then)](const Outcome& login) { then(login.found.at(0).value); });
}

void Members::derive(const Attempt& attempt, const std::string& salt, ScryptCost cost,
                     std::function<void(const std::string&)> then) const {
  services_.derive(attempt.reply, attempt.password, salt, cost, std::move(then),
                   [this, attempt] { attempts_.was_not_tried(attempt); });
}

// This lookup only saves hashing a password in vain; the insertion decides whether the name is free.
void Members::register_if_free(const Attempt& attempt) const {
  services_.query(attempt.reply, {Kind::kGet, member_key(attempt.name)},
                  [this, attempt](const Outcome& member) {
                    if (member.status == Status::kDone) return attempt.reply.fail(409, "uye_var");
                    save_member(attempt);
                  });
}

void Members::save_member(const Attempt& attempt) const {
  const auto salt = random_token();
  if (!salt) return attempt.reply.fail(500, "turetme");
  PasswordRecord record{policy_.password_cost, *salt};
  auto insert = [this, reply = attempt.reply, name = attempt.name, record](const std::string& key) mutable {
    record.key = key;
    services_.query(reply, {Kind::kInsert, member_key(name), record.text()},
                    [reply, name](const Outcome& saved) {
                      if (saved.status != Status::kDone) return reply.fail(409, "uye_var");
                      reply.send({201, json_object("uye", name)});
                    });
  };
  derive(attempt, record.salt, record.cost(), std::move(insert));
}

void Members::check_password(const Attempt& attempt) const {
  services_.query(
      attempt.reply, {Kind::kGet, member_key(attempt.name)}, [this, attempt](const Outcome& member) {
        // An unknown name takes as long as a wrong password, and no key matches its empty one.
        const PasswordRecord record = member.found.empty() ? PasswordRecord{policy_.password_cost, "none"}
                                                           : PasswordRecord::parse(member.found[0].value);
        derive(attempt, record.salt, record.cost(),
               [this, attempt, expected = record.key](const std::string& key) {
                 answer_login(attempt, same_secret(key, expected));
               });
      });
}

void Members::answer_login(const Attempt& attempt, bool right) const {
  attempts_.settle_login(attempt, right, [this, attempt, right](const AttemptLimiter::Attempt&) {
    if (!right) return unauthorized(attempt.reply, "giris_yanlis");
    open_login(attempt);
  });
}

void Members::open_login(const Attempt& attempt) const {
  const Reply& reply = attempt.reply;
  const auto token = random_token();
  if (!token) return reply.fail(500, "turetme");
  const store::Operation login{.kind = Kind::kInsert,
                               .key = login_key(*token),
                               .value = attempt.name,
                               .lifetime = std::chrono::ceil<store::Lifetime>(policy_.login_lifetime)};
  services_.query(reply, login, [reply, token = *token](const Outcome&) {
    reply.send({200, json_object("oturum", token), "Cache-Control: no-store\r\n"});
  });
}

}  // namespace kume::routes
