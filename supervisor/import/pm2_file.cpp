#include "import/pm2_file.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <boost/json/parser.hpp>
#include <cctype>
#include <csignal>

#include "common/clock.h"
#include "common/fd.h"
#include "common/file.h"
#include "config/document.h"
#include "config/text.h"

namespace kume::importer {
namespace {

using namespace config;
namespace json = boost::json;

constexpr auto kNodeTimeout = std::chrono::seconds(20);

// Writes the module's value to fd 3, as the file may print to stdout. import() takes both kinds of module.
constexpr const char* kEvaluator = R"(
import(require('url').pathToFileURL(process.argv[1])).then(async (loaded) => {
  const value = await (loaded.default ?? { ...loaded });
  const text = JSON.stringify(value, (key, item) => (item === Infinity ? Number.MAX_SAFE_INTEGER : item));
  require('fs').writeFileSync(3, text ?? 'null');
  process.exit(0);
}).catch((failure) => {
  console.error(String(failure?.stack ?? failure).split('\n    at ')[0]);
  process.exit(1);
});
)";

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$'; }

// Takes a JavaScript string from the front of `text`, and gives it as JSON.
std::string take_string(std::string_view& text) {
  std::string result = "\"";
  size_t i = 1;
  for (; i < text.size() && text[i] != text[0] && text[i] != '\n'; ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) {
      if (text[++i] != '\'') result += '\\';
    } else if (text[i] == '"') {
      result += '\\';
    }
    result += text[i];
  }
  const bool closed = i < text.size() && text[i] == text[0];
  text.remove_prefix(closed ? i + 1 : i);
  return closed ? result + '"' : result;
}

// PM2 reads a .json file as JavaScript, so people leave keys bare and use single quotes. Lines stay put.
std::string with_json_quotes(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (text[0] == '"' || text[0] == '\'') {
      result += take_string(text);
      continue;
    }
    size_t length = 1;
    if (text.starts_with("//")) length = text.find('\n');
    if (text.starts_with("/*")) length = text.find("*/");
    if (text.starts_with("/*") && length != std::string::npos) length += 2;
    while (is_name_character(text[0]) && length < text.size() && is_name_character(text[length])) ++length;
    const std::string_view token = text.substr(0, length);
    text.remove_prefix(token.size());
    const size_t next = is_name_character(token[0]) ? text.find_first_not_of(kBlanks) : std::string::npos;
    const bool is_key = next != std::string::npos && text[next] == ':';
    result += is_key ? fmt::format("\"{}\"", token) : std::string(token);
  }
  return result;
}

Result<json::value> parse_json(const Source& source) {
  json::parse_options options;
  options.allow_comments = true;
  options.allow_trailing_commas = true;
  json::parser parser({}, options);
  boost::system::error_code failure;
  const size_t stop = parser.write(source.text, failure);
  if (!failure) return parser.release();
  return error("{}:{}: not valid JSON: {}; a file that holds code needs a name that ends in .config.js",
               source.path, Place{&source, stop}.line(), failure.message());
}

json::value to_json(const Node& node) {
  if (node.kind == Node::Kind::list) {
    json::array items;
    for (const Node* item : node.items) items.push_back(to_json(*item));
    return items;
  }
  if (node.kind == Node::Kind::map) {
    json::object members;
    for (const auto& [key, value] : node.entries) members[key->text] = to_json(*value);
    return members;
  }
  const std::string word = node.plain ? lower(node.text) : "";
  if (node.kind == Node::Kind::empty || word == "null" || word == "~") return nullptr;
  if (word == "true" || word == "false") return word == "true";
  if (const auto number = to_integer(word)) return *number;
  return node.text.c_str();
}

Result<json::value> parse_yaml(const Source& source) {
  Documents documents;
  Problems problems;
  const Node* root = documents.parse(source, problems);
  if (!problems.empty()) return problems.error();
  return to_json(*root);
}

Result<pid_t> start_node(const std::string& path, int answer, int output) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, output, 1);
  ::posix_spawn_file_actions_adddup2(&actions, output, 2);
  ::posix_spawn_file_actions_adddup2(&actions, answer, 3);
  ::posix_spawn_file_actions_addchdir_np(&actions, directory_of(path).c_str());
  const char* words[] = {"node", "-e", kEvaluator, path.c_str(), nullptr};
  pid_t pid = 0;
  errno = ::posix_spawnp(&pid, words[0], &actions, nullptr, const_cast<char**>(words), environ);
  const Result<pid_t> result =
      errno ? Result<pid_t>(errno_error("{} is JavaScript, and `node` cannot be run", path)) : pid;
  ::posix_spawn_file_actions_destroy(&actions);
  return result;
}

Result<json::value> evaluate(const std::string& path) {
  const Fd answer(::memfd_create("answer", MFD_CLOEXEC));
  const Fd output(::memfd_create("output", MFD_CLOEXEC));
  if (!answer || !output) return errno_error("cannot make a file for node's output");
  const pid_t pid = KUME_TRY(start_node(path, answer.get(), output.get()));
  for (const TimePoint deadline = Clock::now() + kNodeTimeout; ::waitpid(pid, nullptr, WNOHANG) == 0;
       ::usleep(2000)) {
    if (Clock::now() < deadline) continue;
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
    return error("{}: node did not finish evaluating it within {}s", path, kNodeTimeout.count());
  }
  const auto content = [](const Fd& file) {
    return read_file(fmt::format("/proc/self/fd/{}", file.get()), kMaxFileSize);
  };
  const std::string text = KUME_TRY(content(answer));
  if (!text.empty()) return parse_json({path, text});
  const std::string printed = KUME_TRY(content(output));
  std::string message = path + ": node could not evaluate it";
  for (const std::string_view line : split(trim(printed).substr(0, 2000), '\n'))
    message += "\n  " + printable(line);
  return Error{message};
}

}  // namespace

Result<json::value> read_pm2_file(const Source& source, Syntax syntax) {
  if (syntax == Syntax::javascript) return evaluate(source.path);
  if (syntax == Syntax::yaml) return parse_yaml(source);
  return parse_json({source.path, with_json_quotes(source.text)});
}

}  // namespace kume::importer
