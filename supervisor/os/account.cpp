#include "os/account.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <optional>

#include "common/environment.h"

namespace kume::os {
namespace {

constexpr size_t kEntrySize = size_t{1} << 20;  // a group's entry lists all its members

std::optional<id_t> as_number(const std::string& text) {
  const auto number = whole_number(text);
  // To setresuid, -1 means "leave as it is".
  if (!number || *number >= static_cast<id_t>(-1)) return std::nullopt;
  return static_cast<id_t>(*number);
}

Result<gid_t> find_group(const std::string& name) {
  if (const auto number = as_number(name)) return *number;
  std::vector<char> buffer(kEntrySize);
  group entry{};
  group* found = nullptr;
  ::getgrnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return error("there is no group \"{}\"", name);
  return entry.gr_gid;
}

}  // namespace

Result<Account> find_account(const std::string& user, const std::string& group) {
  const std::optional<id_t> number = user.empty() ? ::geteuid() : as_number(user);
  char buffer[16384];
  passwd entry{};
  passwd* found = nullptr;
  if (number) {
    ::getpwuid_r(*number, &entry, buffer, sizeof buffer, &found);
  } else {
    ::getpwnam_r(user.c_str(), &entry, buffer, sizeof buffer, &found);
  }
  if (found == nullptr && !number) return error("there is no user \"{}\"", user);

  // A number needs no entry, as is usual in containers; its group then has the same number.
  Account account = found != nullptr
                        ? Account{entry.pw_uid, entry.pw_gid, {}, entry.pw_name, entry.pw_dir, entry.pw_shell}
                        : Account{*number, *number, {}, std::to_string(*number), "/", "/bin/sh"};
  if (user.empty()) account.gid = ::getegid();
  if (!group.empty()) account.gid = KUME_TRY(find_group(group));
  int count = 32;
  do {
    account.groups.resize(count);
  } while (::getgrouplist(account.name.c_str(), account.gid, account.groups.data(), &count) < 0);
  account.groups.resize(count);
  return account;
}

Result<> become(const Account& account) {
  if (::setgroups(account.groups.size(), account.groups.data()) != 0 || ::setgid(account.gid) != 0 ||
      ::setuid(account.uid) != 0) {
    return errno_error("cannot become the user {}", account.name);
  }
  return {};
}

}  // namespace kume::os
