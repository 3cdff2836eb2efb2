#include "cli/units.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "api/selection.h"
#include "cli/systemctl.h"
#include "common/file.h"
#include "config/source.h"
#include "config/templates.h"
#include "config/text.h"
#include "os/account.h"
#include "os/runtime_dir.h"
#include "os/self.h"

namespace kume::cli {
namespace {

namespace fs = std::filesystem;

// Beside a unit, in its folder for drop-ins, where systemd reads only *.conf.
constexpr const char* kEnvironmentFile = ".d/environment";
constexpr const char* kRunFile = ".d/run.yaml";

// These describe a login session or another manager, and mean nothing after a boot.
const std::vector<std::string> kPassingVariables = {"_",
                                                    "PWD",
                                                    "OLDPWD",
                                                    "SHLVL",
                                                    "TERM*",
                                                    "COLORTERM",
                                                    "LS_COLORS",
                                                    "DISPLAY",
                                                    "WAYLAND_DISPLAY",
                                                    "XAUTHORITY",
                                                    "SSH_*",
                                                    "SUDO_*",
                                                    "TMUX*",
                                                    "STY",
                                                    "XDG_SESSION_*",
                                                    "XDG_RUNTIME_DIR",
                                                    "DBUS_SESSION_BUS_ADDRESS",
                                                    "KUME_*",
                                                    "LISTEN_PID*",
                                                    "LISTEN_FDS",
                                                    "LISTEN_FDNAMES",
                                                    "NOTIFY_SOCKET",
                                                    "WATCHDOG_PID",
                                                    "WATCHDOG_USEC",
                                                    "INVOCATION_ID",
                                                    "JOURNAL_STREAM",
                                                    "MANAGERPID",
                                                    "SYSTEMD_EXEC_PID",
                                                    "STATE_DIRECTORY",
                                                    "MEMORY_PRESSURE_*"};

// The shipped units explain most of this. It leaves out their restrictions, so that what ran from a shell
// still runs. A command that starts with `:` has no variables expanded.
constexpr std::string_view kUnitText =
    R"(# Written by `kume startup`; `kume startup --undo` removes it. Change it with `systemctl edit`.
[Unit]
Description=Kume process manager for {description}
{after}StartLimitIntervalSec=0

[Service]
Type=notify
EnvironmentFile={environment}
UMask={umask:04o}
LimitNOFILE={soft}:{hard}
# Nothing is started while a supervisor that was started by hand runs this file.
ExecCondition=:{program} -c {config} startup --if-idle
{restore}ExecStart=:{program} -c {config}
ExecReload=:{program} -c {config} reload
ExecStopPost=-:/bin/sh {after_stop} %n {config}
NonBlocking=yes
TasksMax=infinity
Delegate=yes
KillMode=process
OOMPolicy=continue
Restart=on-failure
RestartSec=0
RestartPreventExitStatus=2
TimeoutStartSec=30s
TimeoutStartFailureMode=kill
TimeoutStopSec=30s
WatchdogSec=30s

[Install]
WantedBy={target}
)";

std::string unit_dir() {
  if (::geteuid() == 0) return "/etc/systemd/system";
  // At boot the user's manager knows neither this shell's HOME nor its XDG_CONFIG_HOME.
  const Result<os::Account> account = os::find_account("", "");
  return (account ? account->home : "") + "/.config/systemd/user";
}

std::string without_specifiers(std::string_view text) { return config::replace_all(text, "%", "%%"); }

std::string quoted(std::string_view text, std::string_view special) {
  std::string out = "\"";
  for (const char c : text) out.append(special.find(c) != std::string_view::npos ? 1 : 0, '\\') += c;
  return out + '"';
}

std::string argument(std::string_view text) { return quoted(without_specifiers(text), "\"\\"); }

std::string environment_text(const config::Environment& environment) {
  std::string text;
  for (const auto& [name, value] : environment) {
    // systemd would refuse the whole file for a value that is not UTF-8.
    if (config::is_variable_name(name) && !api::is_selected(kPassingVariables, name) &&
        !config::find_non_text(value))
      text += fmt::format("{}={}\n", name, quoted(value, "\"\\$`"));
  }
  return text;
}

Result<std::string> unit_text(const Unit& unit, const std::string& path) {
  const std::string program = os::own_program();
  const std::string after_stop = fs::path(program).parent_path().parent_path() / "lib/kume/after-stop";
  if (::access(after_stop.c_str(), R_OK) != 0) return errno_error("the unit needs {}", after_stop);
  for (const std::string& each : {unit.config, program, path}) {
    if (config::printable(each) != each)
      return error("a unit cannot name {}; rename it", config::printable(each));
  }
  if (program.find_first_of("\"'\\") != std::string::npos)
    return error("systemd runs no program with a quote or backslash in its path: {}", program);
  const bool system = ::geteuid() == 0;
  const std::string restore = fmt::format("ExecStartPre=:{} -c {} startup --restore {}\n", argument(program),
                                          argument(unit.config), argument(path + kRunFile));
  return fmt::format(
      kUnitText, fmt::arg("description", argument(unit.config)),
      fmt::arg("after", system ? "After=network.target nss-user-lookup.target remote-fs.target\n" : ""),
      fmt::arg("environment", without_specifiers(path + kEnvironmentFile)), fmt::arg("umask", unit.umask),
      fmt::arg("soft", unit.open_files.rlim_cur), fmt::arg("hard", unit.open_files.rlim_max),
      fmt::arg("program", argument(program)), fmt::arg("config", argument(unit.config)),
      fmt::arg("restore", unit.run_file.empty() ? "" : restore), fmt::arg("after_stop", argument(after_stop)),
      fmt::arg("target", system ? "multi-user.target" : "default.target"));
}

Result<> write_files(const std::string& path, const std::string& text, const std::string& environment,
                     const std::string& run_file) {
  KUME_TRY(make_directories(path + ".d", 0755));
  KUME_TRY(replace_file(path + kEnvironmentFile, environment, 0600));
  if (!run_file.empty()) KUME_TRY(replace_file(path + kRunFile, run_file, 0600));
  return replace_file(path, text, 0644);
}

}  // namespace

std::string unit_name(const std::string& label, const std::string& config) {
  std::string plain = label.substr(0, 64);
  std::ranges::replace_if(
      plain, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.'; }, '_');
  return fmt::format("kume-{}-{}.service", label == "*" ? label : plain,
                     config.empty() ? "????????" : os::instance_name(config).substr(8));
}

std::vector<std::string> installed_units(const std::string& label, const std::string& config) {
  std::vector<std::string> names;
  if (const auto paths = config::matching_files(unit_dir(), unit_name(label, config))) {
    for (const std::string& path : *paths) {
      const Result<std::string> text = read_file(path);
      if (text && text->starts_with(kUnitText.substr(0, kUnitText.find(';'))))
        names.push_back(fs::path(path).filename());
    }
  }
  return names;
}

Result<std::string> install_unit(const Unit& unit) {
  const std::string path = unit_dir() + "/" + unit.name;
  const std::string text = KUME_TRY(unit_text(unit, path));
  KUME_TRY(write_files(path, text, environment_text(unit.environment), unit.run_file));
  return path;
}

Result<> remove_unit(const std::string& name, bool until_reboot) {
  const std::string path = unit_dir() + "/" + name;
  if (until_reboot) {
    const std::string copy =
        (::geteuid() == 0 ? "/run/systemd/system/" : user_runtime_dir() + "/systemd/user/") + name;
    const std::string text = KUME_TRY(read_file(path));
    const std::string environment = KUME_TRY(read_file(path + kEnvironmentFile));
    const Result<std::string> run_file = read_file(path + kRunFile);
    KUME_TRY(write_files(copy, config::replace_all(text, without_specifiers(path), without_specifiers(copy)),
                         environment, run_file ? *run_file : ""));
  }
  if (::unlink(path.c_str()) != 0) return errno_error("cannot remove {}", path);
  for (const char* suffix : {kEnvironmentFile, kRunFile}) ::unlink((path + suffix).c_str());
  ::rmdir((path + ".d").c_str());  // it stays if it holds the user's own drop-ins
  return {};
}

}  // namespace kume::cli
