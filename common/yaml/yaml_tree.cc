#include "common/yaml/yaml_tree.h"

#include <absl/strings/str_split.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <map>
#include <optional>
#include <sstream>

namespace ridgeline {
namespace {

using Kind = YamlNode::Kind;

constexpr size_t kMaxDepth = 16;
constexpr size_t kMaxValues = 100'000;
constexpr size_t kMaxBytes = 4 << 20;

// yaml-cpp's own tree hides repeated keys and lets an alias contain itself, so this builds another.
class TreeBuilder : public YAML::EventHandler {
 public:
  YamlNode TakeRoot() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    AddLeaf({.line = mark.line + 1}, anchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                const std::string& value) override {
    AddLeaf({.kind = Kind::kScalar, .line = mark.line + 1, .text = value}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw LineError(mark.line + 1, "this alias contains itself");
    Count(found->second, mark.line + 1, open_.size());
    Add(found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    Open(Kind::kList, mark, anchor);
  }

  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    Open(Kind::kMap, mark, anchor);
  }

  void OnSequenceEnd() override { Close(); }
  void OnMapEnd() override { Close(); }

 private:
  struct Collection {
    YamlNode node;
    YAML::anchor_t anchor;
    std::optional<YamlNode> pending_key;
    std::map<std::string, int> key_lines;
  };

  void Count(const YamlNode& node, int line, size_t depth) {
    if (depth > kMaxDepth) throw LineError(line, "values are nested over the limit of 16 deep");
    bytes_ += node.text.size() + node.key.size();
    if (++values_ > kMaxValues || bytes_ > kMaxBytes) {
      throw LineError(line,
                      "with its aliases expanded, the file is over the limit of 100000 values",
                      " or 4 MiB; use fewer aliases, or split it");
    }
    for (const YamlNode& child : node.children) Count(child, line, depth + 1);
  }

  void AddLeaf(YamlNode node, YAML::anchor_t anchor) {
    Count(node, node.line, open_.size());
    Add(std::move(node), anchor);
  }

  void Open(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    const YamlNode node{.kind = kind, .line = mark.line + 1};
    Count(node, node.line, open_.size());
    open_.push_back({node, anchor});
  }

  void Close() {
    Collection closed = std::move(open_.back());
    open_.pop_back();
    Add(std::move(closed.node), closed.anchor);
  }

  void Add(YamlNode node, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (open_.empty()) {
      if (node.kind == Kind::kNull) return;
      if (root_.kind != Kind::kNull) {
        throw LineError(node.line, "a second YAML document starts here; give each its own file");
      }
      root_ = std::move(node);
      return;
    }
    Collection& parent = open_.back();
    if (parent.node.kind == Kind::kMap && !parent.pending_key) {
      if (node.kind != Kind::kScalar) throw LineError(node.line, "a key must be a plain word");
      const auto [earlier, is_new] = parent.key_lines.emplace(node.text, node.line);
      if (!is_new) {
        throw LineError(node.line, "the key '", node.text, "' is repeated from line ",
                        earlier->second, "; keep one, and list several values as [a, b]");
      }
      parent.pending_key = std::move(node);
      return;
    }
    if (parent.pending_key) {
      node.key = parent.pending_key->text;
      node.key_line = parent.pending_key->line;
      if (node.kind == Kind::kNull) node.line = node.key_line;
      parent.pending_key.reset();
    }
    parent.node.children.push_back(std::move(node));
  }

  YamlNode root_;
  std::vector<Collection> open_;
  std::map<YAML::anchor_t, YamlNode> anchors_;
  size_t values_ = 0;
  size_t bytes_ = 0;
};

// yaml-cpp reads these as something else, or refuses them without saying why.
void RefuseCommonSlips(const std::string& text) {
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (line.starts_with("```"))
      throw LineError(number, "this is a Markdown code fence; delete it");
    const size_t start = line.find_first_not_of(" \t");
    if (start != std::string_view::npos && line[start] != '#' && line.find('\t') < start) {
      throw LineError(number, "this line is indented with a tab; YAML needs spaces");
    }
  }
}

}  // namespace

YamlNode ParseYaml(const std::string& text) {
  RefuseCommonSlips(text);
  std::istringstream stream(text);
  TreeBuilder builder;
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    throw LineError(error.mark.line + 1, "this is not valid YAML (", error.msg,
                    "); check the indentation, brackets, colons and quotes here and just above");
  }
  return builder.TakeRoot();
}

}  // namespace ridgeline
