// The importers. JavaScript is left out, as importing it means running it.
#include <filesystem>

#include "config/document.h"
#include "config/text.h"
#include "deploys/commit.h"
#include "import/formats.h"
#include "targets.h"

namespace kume::fuzz {
namespace {

using importer::Syntax;

void check_import(const Result<importer::Plan>& plan) {
  if (!plan)
    return require(is_printable(plan.error().message), "an error is printable", plan.error().message);
  if (plan->empty()) return;
  const importer::Imported imported = plan->render("/source");
  require(is_printable(imported.yaml), "the result is printable", imported.yaml);
  for (const std::string& note : imported.notes) {
    require(is_printable(note) && note.find('\n') == std::string::npos, "a note is one printable line", note);
  }

  config::Documents documents;
  config::Problems problems;
  const config::Node* root = documents.parse({"/kume.yaml", imported.yaml}, problems);
  if (documents.exhausted()) return;
  require(problems.empty(), "the result is YAML", problems.error().message + "\n" + imported.yaml);
  const config::Node* services = root->find("services");
  require(services != nullptr && services->entries.size() == plan->size(), "no text becomes a service",
          imported.yaml);
}

void check_quoting(const std::string& text) {
  const std::string yaml =
      fmt::format("map:{}\nlist: {}\n", importer::block_map({{text, text}}), importer::list({text}));
  config::Documents documents;
  config::Problems problems;
  const config::Node* root = documents.parse({"/kume.yaml", yaml}, problems);
  require(problems.empty(), "quoted text is YAML", yaml);
  const config::Node* value = root->find("map")->find(text);
  require(value != nullptr && value->text == text && root->find("list")->items.at(0)->text == text,
          "quoted text reads back the same", yaml);
}

// A line `>NAME` begins a file, if the name is one of these.
void write_project(std::string_view input) {
  constexpr std::string_view kNames =
      " .env .git/HEAD .git/commondir .git/packed-refs .git/refs/heads/main .venv/bin/gunicorn Gemfile "
      "REVISION "
      "app.service app.service.d/more.conf app.socket app.timer bun.lock cmd/$a\x1b/main.go config.ru go.mod "
      "main.go manage.py package.json server.js shop/celery.py shop/wsgi.py $a:\x1b/wsgi.py linked/.git ";
  std::filesystem::remove_all(scratch() + "/project");
  std::map<std::string, std::string> files;
  std::string* current = nullptr;
  for (const std::string_view line : config::split(input, '\n')) {
    const bool named = line.starts_with('>') && line.find(' ') == line.npos &&
                       kNames.find(fmt::format(" {} ", line.substr(1))) != kNames.npos;
    if (named) current = &files[std::string(line.substr(1))];
    if (!named && current != nullptr) current->append(line) += '\n';
  }
  for (const auto& [name, text] : files) write_scratch("project/" + name, text);
}

}  // namespace

// What `init`, `import` and `deploy` read in a directory.
void project(std::string_view input) {
  write_project(input);
  const std::string dir = scratch() + "/project";
  check_import(importer::from_recipes(dir));
  if (const auto source = config::read_source(dir + "/app.service"))
    check_import(importer::from_systemd(*source));
  for (const std::string& commit : {deploys::find_commit(dir), deploys::find_commit(dir + "/linked")}) {
    require(commit.size() <= 64 && commit.find_first_not_of("0123456789abcdef") == commit.npos &&
                input.find(commit) != input.npos,
            "nothing of a file is shown but a hash", commit);
  }
}

void supervisord(std::string_view input) {
  if (const auto source = as_source(input, "supervisord.conf"))
    check_import(importer::from_supervisord(*source));
}

void procfile(std::string_view input) {
  const auto source = as_source(input, "Procfile");
  if (!source) return;
  check_import(importer::from_procfile(*source));
  check_quoting(source->text);
}

void unit(std::string_view input) {
  if (const auto source = as_source(input, "app@one.service")) check_import(importer::from_systemd(*source));
}

void pm2(std::string_view input) {
  if (const auto source = as_source(input, "ecosystem")) {
    check_import(importer::from_pm2(*source, input.starts_with("apps") ? Syntax::yaml : Syntax::json));
  }
}

}  // namespace kume::fuzz
