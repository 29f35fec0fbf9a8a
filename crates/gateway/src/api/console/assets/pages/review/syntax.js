// A lexical highlighter. A hunk is a fragment of a file, so nothing here depends on a grammar.

/** A longer line is generated or minified, and is not highlighted. */
const MAX_LINE_LENGTH = 1000;

const BLOCK_COMMENT = /\/\*[^]*?(?:\*\/|(?![^]))/;
/** The middle of a block comment that starts before the hunk. */
const COMMENT_CONTINUATION = /^[ \t]+\*(?:[ /].*)?$/;
const C_COMMENTS = [/\/\/.*/, BLOCK_COMMENT, COMMENT_CONTINUATION];
const HASH_COMMENTS = [/(?<!\S)#.*/];
const DOUBLE_QUOTED = /"(?:\\.|[^"\\\n])*"/;
const QUOTED = [DOUBLE_QUOTED, /'(?:\\.|[^'\\\n])*'/];
const BACKTICK_QUOTED = /`(?:\\.|[^`\\\n])*`/;
const COMMON_KEYWORDS =
  "break case catch class const continue default do else enum false finally for if import in new null return static switch this throw true try while";

/** @typedef {{extensions: string, comments?: RegExp[], strings?: RegExp[], keywords?: string, types?: RegExp, flags?: string}} Language */

/** @type {Language[]} */
const LANGUAGES = [
  {
    extensions: "js jsx mjs cjs ts tsx mts cts vue svelte",
    comments: C_COMMENTS,
    strings: [...QUOTED, BACKTICK_QUOTED],
    keywords: `${COMMON_KEYWORDS} as async await declare delete export extends from function implements instanceof interface let of private readonly super type typeof undefined var void yield`,
  },
  {
    extensions: "rs",
    comments: C_COMMENTS,
    // A single quote may also start a lifetime.
    strings: [DOUBLE_QUOTED, /'(?:\\[^'\n]+|\\'|[^'\\\n])'/],
    keywords:
      "as async await break const continue crate dyn else enum extern false fn for if impl in let loop match mod move mut pub ref return self static struct super trait true type unsafe use where while",
  },
  {
    extensions: "go",
    comments: C_COMMENTS,
    strings: [...QUOTED, BACKTICK_QUOTED],
    keywords:
      "break case chan const continue default defer else fallthrough false for func go goto if import interface map nil package range return select struct switch true type var",
  },
  {
    extensions: "c h cc cpp cxx hpp m cs java kt kts scala swift dart php zig gradle proto",
    comments: C_COMMENTS,
    strings: QUOTED,
    keywords: `${COMMON_KEYWORDS} abstract async auto await bool boolean char define double extends final float fn fun func function guard implements include int interface let long namespace nil nullptr override package private protected public sizeof struct super template throws typedef unsigned using val var virtual void when`,
  },
  {
    extensions: "py pyi",
    comments: HASH_COMMENTS,
    strings: [/"""[^]*?"""/, ...QUOTED],
    keywords:
      "False None True and as assert async await break class continue def del elif else except finally for from global if import in is lambda match nonlocal not or pass raise return self try while with yield",
  },
  {
    extensions: "rb rake gemfile ex exs",
    comments: HASH_COMMENTS,
    strings: QUOTED,
    keywords:
      "and begin case class def defmodule defp do else elsif end ensure false fn if module nil not or raise require rescue return self then true unless until when while yield",
  },
  {
    extensions: "sh bash zsh makefile mk dockerfile",
    comments: HASH_COMMENTS,
    strings: QUOTED,
    keywords:
      "ARG CMD COPY ENTRYPOINT ENV FROM RUN WORKDIR case do done elif else esac exit export fi for function if in local return set then until while",
  },
  {
    extensions: "sql",
    comments: [/--.*/, BLOCK_COMMENT],
    strings: QUOTED,
    keywords:
      "add alter and as by case column create default delete distinct drop else end exists from group having in index insert into is join key left limit not null on or order primary references select set table then union unique update values when where with",
    types: /\b(?:bigint|boolean|integer|text|timestamp|varchar)\b/,
    flags: "i",
  },
  {
    extensions: "json jsonc",
    comments: C_COMMENTS,
    strings: [DOUBLE_QUOTED],
    keywords: "false null true",
    types: /"[^"\n]*"(?=\s*:)/,
  },
  {
    extensions: "toml yaml yml ini cfg env tf",
    comments: HASH_COMMENTS,
    strings: QUOTED,
    keywords: "false null true",
    types: /^\[.*\]$|^[ \t-]*[\w.-]+(?=\s*=|:(?:\s|$))/,
  },
  { extensions: "css scss less", comments: [BLOCK_COMMENT], strings: QUOTED, types: /^[ \t]+[\w-]+(?=:\s)|@[\w-]+/ },
  {
    extensions: "html htm xml svg",
    comments: [/<!--[^]*?(?:-->|(?![^]))/],
    strings: [DOUBLE_QUOTED],
    types: /<\/?[\w:-]+|\/?>/,
  },
  { extensions: "md mdx", strings: [BACKTICK_QUOTED], types: /^#+ .*/ },
];

/** @type {Map<Language, RegExp>} */
const tokenPatterns = new Map();

/** Each named group is a CSS class. An earlier group takes precedence. @param {Language} language */
function buildTokenPattern({ comments, strings, keywords, types, flags = "" }) {
  const joinPatterns = (/** @type {RegExp[]=} */ patterns) => patterns?.map(({ source }) => source).join("|");
  const groups = {
    comment: joinPatterns(comments),
    keyword: keywords && `\\b(?:${keywords.replaceAll(" ", "|")})\\b`,
    type: (types ?? /\b[A-Z]\w*[a-z]\w*/).source,
    string: joinPatterns(strings),
    number: comments && /\b\d[\w.]*/.source,
    call: !types && /\b[A-Za-z_]\w*(?=!?\()/.source,
  };
  const alternatives = Object.entries(groups).flatMap(([name, source]) => (source ? `(?<${name}>${source})` : []));
  return new RegExp(alternatives.join("|"), `gm${flags}`);
}

/** @param {string} path */
function getTokenPattern(path) {
  const extension = path.toLowerCase().split(/[./]/).at(-1) ?? "";
  const language = LANGUAGES.find(({ extensions }) => extensions.split(" ").includes(extension));
  if (language && !tokenPatterns.has(language)) tokenPatterns.set(language, buildTokenPattern(language));
  return language && tokenPatterns.get(language);
}

/** @typedef {{text: string, kind?: string}} Token */

/** Returns the tokens of each of the consecutive `lines`. @param {string} path @param {string[]} lines */
export function tokenizeLines(path, lines) {
  const pattern = getTokenPattern(path);
  /** @type {Token[][]} */
  const tokensByLine = lines.map((line) => (!pattern || line.length > MAX_LINE_LENGTH ? [{ text: line }] : []));
  if (!pattern) return tokensByLine;
  const source = lines.map((line) => (line.length > MAX_LINE_LENGTH ? "" : line)).join("\n");
  let [lineIndex, offset] = [0, 0];
  /** @param {number} end @param {string} [kind] */
  const addToken = (end, kind) => {
    source
      .slice(offset, end)
      .split("\n")
      .forEach((text, index) => {
        if (index > 0) lineIndex++;
        if (text) tokensByLine[lineIndex].push({ text, kind });
      });
    offset = end;
  };
  for (const { 0: text, index, groups = {} } of source.matchAll(pattern)) {
    addToken(index);
    addToken(
      index + text.length,
      Object.keys(groups).find((name) => groups[name] !== undefined),
    );
  }
  addToken(source.length);
  return tokensByLine;
}
