#include "cli/actions.h"
#include "cli/output.h"
#include "cli/verbs.h"
#include "config/text.h"

// Each script finds the command and the -c typed so far, then offers that command's options or operands.
namespace kume::cli {
namespace {

std::vector<Option> options_of(const Verb& verb) {
  std::vector<Option> options = verb.options;
  options.insert(options.end(), common_options().begin(), common_options().end());
  return options;
}

bool takes_services(const Verb& verb) {
  return verb.operands.find("SERVICE") != std::string_view::npos || verb.operands == "[NAME]";
}
bool takes_files(const Verb& verb) { return verb.operands == "FILE" || verb.operands == "CMD..."; }
bool takes_path(const Option& option) { return option.value == "FILE" || option.value == "DIR"; }

// The fixed words that may follow the command, with spaces between them.
std::string choices(const Verb& verb) {
  if (verb.operands.find('|') != std::string_view::npos) return config::replace_all(verb.operands, "|", " ");
  std::vector<std::string> names;
  if (verb.name.empty() || verb.operands == "[COMMAND]") {
    for (const Verb& each : verbs().subspan(1)) names.emplace_back(each.name);
  }
  return config::join(names, " ");
}

std::string bash_script() {
  std::string cases;
  for (const Verb& verb : verbs()) {
    std::string flags;
    std::string valued;
    for (const Option& option : options_of(verb)) {
      flags += fmt::format("--{} ", option.name);
      if (option.value.empty() || takes_path(option)) continue;
      valued +=
          fmt::format("--{} ", option.name) + (option.letter != 0 ? fmt::format("-{} ", option.letter) : "");
    }
    cases += fmt::format("    '{}') flags='{}' valued='{}' words='{}' kind={} ;;\n", verb.name, flags, valued,
                         choices(verb),
                         takes_services(verb) ? "services" : (takes_files(verb) ? "files" : "words"));
  }
  return R"(_kume() {
  local now=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} verb='' config=() i flags valued words kind word
  for ((i = 1; i < COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
      -c | --config) word=${COMP_WORDS[++i]} && config=(-c "${word/#\~/$HOME}") ;;
      -*) ;;
      *) verb=${verb:-${COMP_WORDS[i]}} ;;
    esac
  done
  case $verb in
)" + cases +
         R"(  esac
  COMPREPLY=()
  [[ " $valued" == *" $before "* ]] && return
  [[ $now == -* ]] && kind=words words=$flags
  [[ $before == @(-c|--config|--dir) ]] && kind=files
  [[ $kind == files ]] && { compopt -o default 2>/dev/null; return; }
  [[ $kind == services ]] && words=$("$1" "${config[@]}" ls --names 2>/dev/null)
  for word in $words; do [[ $word == "$now"* ]] && COMPREPLY+=("$word"); done
}
complete -F _kume supervisor kume
)";
}

std::string zsh_quoted(std::string_view text) { return "'" + config::replace_all(text, "'", "'\\''") + "'"; }

std::string zsh_options(const Verb& verb) {
  std::string specs;
  for (const Option& option : options_of(verb)) {
    const std::string value = fmt::format(":{}:{}", option.value, takes_path(option) ? "_files" : " ");
    specs += option.letter != 0 ? fmt::format(" '*'{{-{},--{}}}", option.letter, option.name)
                                : fmt::format(" --{}", option.name);
    specs += zsh_quoted(fmt::format("[{}]{}", option.help, option.value.empty() ? "" : value));
  }
  return specs;
}

std::string zsh_script() {
  std::string names;
  std::string cases;
  for (const Verb& verb : verbs().subspan(1)) {
    names += "    " + zsh_quoted(fmt::format("{}:{}", verb.name, verb.summary)) + "\n";
    const std::string operand =
        takes_services(verb) ? "_kume_services" : (takes_files(verb) ? "_files" : "(" + choices(verb) + ")");
    cases += fmt::format("    {}) _arguments{} '*:operand:{}' ;;\n", verb.name, zsh_options(verb), operand);
  }
  return R"zsh(#compdef supervisor kume
_kume_services() {
  compadd -- ${(f)"$($program $config ls --names 2>/dev/null)"}
}
_kume() {
  local program=$words[1] at=${words[(I)(-c|--config)]} context state state_descr line
  local -a config verbs
  local -A opt_args
  ((at)) && config=(-c ${${(Q)words[at+1]}/#\~/$HOME})
  verbs=(
)zsh" + names +
         "  )\n  _arguments" + zsh_options(verbs().front()) + R"( '1:command:->verb' '*::operand:->rest'
  [[ $state == verb ]] && _describe command verbs
  [[ $state == rest ]] && case $words[1] in
)" + cases +
         R"(  esac
}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _kume "$@"; else compdef _kume supervisor kume; fi
)";
}

std::string fish_script() {
  std::string script = R"(function __kume_parse --argument-names wanted
    set -l words (commandline -opc)
    argparse --ignore-unknown 'c/config=' d/detach -- $words[2..] 2>/dev/null
    if test "$wanted" = --services
        $words[1] --config=(string replace -r '^~' $HOME -- $_flag_config) ls --names 2>/dev/null
    else
        test "$argv[1]" = "$wanted"
    end
end
)";
  const auto add = [&](const Verb& verb, const std::string& rest, std::string_view meaning) {
    script += fmt::format("complete -c supervisor -c kume -n '__kume_parse \"{}\"' {}", verb.name, rest);
    script += meaning.empty() ? "\n" : fmt::format(" -d '{}'\n", config::replace_all(meaning, "'", "\\'"));
  };
  for (const Verb& verb : verbs()) {
    if (!verb.name.empty()) add(verbs().front(), fmt::format("-f -a {}", verb.name), verb.summary);
    if (!verb.name.empty() && !takes_files(verb)) {
      add(verb, fmt::format("-f -a '{}'", takes_services(verb) ? "(__kume_parse --services)" : choices(verb)),
          "");
    }
    for (const Option& option : options_of(verb)) {
      add(verb,
          fmt::format("-l {}{}{}", option.name,
                      option.letter != 0 ? fmt::format(" -s {}", option.letter) : "",
                      option.value.empty() ? "" : (takes_path(option) ? " -rF" : " -x")),
          option.help);
    }
  }
  return script;
}

}  // namespace

ExitStatus completions(const Arguments& arguments) {
  const std::string& shell = arguments.operands[0];
  if (shell != "bash" && shell != "zsh" && shell != "fish") {
    return fail(ExitStatus::bad_input, fmt::format("there are completions for bash, zsh and fish, but not {}",
                                                   config::quote(shell)));
  }
  print(shell == "bash" ? bash_script() : (shell == "zsh" ? zsh_script() : fish_script()));
  return ExitStatus::ok;
}

}  // namespace kume::cli
