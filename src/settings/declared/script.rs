//! Finds an argument that stands in a shell's or interpreter's script, where its value is code.

use super::{Argument, Arguments};
use crate::settings::{CallerField, Mistake, Template, mistake};

/// How one family of programs is given a script.
struct Interpreter {
    /// Their names, without a version. Here and below, a list has spaces between its items.
    names: &'static str,
    /// The one-letter options whose value is a script.
    script_letters: &'static str,
    /// The longer options and the subcommands whose value is a script.
    script_words: &'static str,
    /// The options whose value is something else.
    value_options: &'static str,
    /// The options that name a file or module to run.
    file_options: &'static str,
    operand: Operand,
    /// How to pass a value as data, with `NAME` for the argument.
    safe_form: &'static str,
}

/// What the first word that is no option means, unless an option has given the script.
#[derive(Clone, Copy, PartialEq)]
enum Operand {
    /// It names the script's file. Without one, the script is read from stdin.
    File,
    Script,
    /// It names a machine, and all the words after it are joined into a script for that.
    Host,
    /// It names a user or a database, and options may follow it.
    Subject,
}

const SHELL: Interpreter = Interpreter {
    names: "sh bash rbash dash ash zsh ksh mksh fish csh tcsh",
    script_letters: "c",
    script_words: "--command",
    value_options: "--rcfile --init-file",
    file_options: "",
    operand: Operand::File,
    safe_form: r#"run = ["sh", "-c", "wc -l \"$1\"", "sh", "{NAME}"]"#,
};
const WITH_E: Interpreter = Interpreter {
    names: "lua luajit Rscript osascript julia",
    script_letters: "e",
    script_words: "--eval",
    value_options: "",
    safe_form: r#"env = { VALUE = "{NAME}" }, and read that variable in the script"#,
    ..SHELL
};
const SQL_SAFE_FORM: &str = "a script file that takes {NAME} as a word, and binds it in its query";

const INTERPRETERS: [Interpreter; 16] = [
    SHELL,
    WITH_E,
    Interpreter {
        names: "su runuser flock script",
        value_options: "-s -g -G -w",
        operand: Operand::Subject,
        ..SHELL
    },
    Interpreter {
        names: "env",
        script_letters: "S",
        script_words: "--split-string",
        value_options: "-u -C",
        ..SHELL
    },
    Interpreter {
        names: "python pypy",
        value_options: "-W -X",
        file_options: "-m",
        safe_form: r#"run = ["python3", "-c", "import sys; print(sys.argv[1])", "{NAME}"]"#,
        ..SHELL
    },
    Interpreter {
        names: "node nodejs bun deno tsx",
        script_letters: "ep",
        script_words: "--eval --print eval",
        value_options: "-r --require --import --input-type --env-file",
        safe_form: r#"run = ["node", "-e", "console.log(process.argv[1])", "--", "{NAME}"]"#,
        ..WITH_E
    },
    Interpreter {
        names: "perl",
        script_letters: "eE",
        value_options: "-I -M",
        ..WITH_E
    },
    Interpreter {
        names: "ruby",
        value_options: "-r -I -C -E",
        ..WITH_E
    },
    Interpreter {
        names: "php",
        script_letters: "rBRE",
        value_options: "-d -c",
        file_options: "-f -F",
        ..WITH_E
    },
    Interpreter {
        names: "pwsh powershell",
        script_letters: "",
        script_words: "-c -Command -command",
        value_options: "-ExecutionPolicy -WorkingDirectory",
        file_options: "-File -f",
        operand: Operand::Host,
        ..WITH_E
    },
    Interpreter {
        names: "awk gawk mawk nawk",
        script_words: "--source",
        value_options: "-v -F",
        file_options: "-f --file",
        operand: Operand::Script,
        safe_form: r#"run = ["awk", "-v", "value={NAME}", "$1 == value", "data.txt"]"#,
        ..WITH_E
    },
    Interpreter {
        names: "sed gsed",
        script_words: "--expression",
        value_options: "-l --line-length",
        file_options: "-f --file",
        operand: Operand::Script,
        safe_form: r#"run = ["awk", "-v", "value={NAME}", "$1 == value", "data.txt"]"#,
        ..WITH_E
    },
    Interpreter {
        names: "ssh",
        script_letters: "",
        value_options: "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w",
        operand: Operand::Host,
        safe_form: r#"run = ["ssh", "host", "read -r value; wc -l \"$value\""], stdin = "{NAME}""#,
        ..SHELL
    },
    Interpreter {
        names: "psql",
        value_options: "-d -h -p -U -v",
        file_options: "-f --file",
        operand: Operand::Subject,
        safe_form: SQL_SAFE_FORM,
        ..SHELL
    },
    Interpreter {
        names: "sqlite duckdb",
        script_letters: "",
        script_words: "-c -cmd",
        value_options: "-init -newline -nullvalue -separator",
        operand: Operand::Host,
        safe_form: SQL_SAFE_FORM,
        ..SHELL
    },
    Interpreter {
        names: "mysql mariadb",
        script_words: "--execute",
        value_options: "-D -h -P -u",
        operand: Operand::Subject,
        safe_form: SQL_SAFE_FORM,
        ..WITH_E
    },
];

/// The programs that run no other, so that a word such as `ssh` after one is only data.
const RUN_NO_OTHER: &str = "cat echo file grep journalctl ls man pgrep printf rg systemctl which";

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|own| own == word)
}

/// Refuses a command that would run a caller's text as code. An interpreter may stand at any place
/// among the words, as it does after `env`, `timeout` or `docker exec`.
pub fn check(words: &[&Template], stdin: &Template, arguments: &Arguments) -> Result<(), Mistake> {
    for (position, word) in words.iter().enumerate() {
        let program = word.fixed().unwrap_or_default();
        let file_name = program.rsplit('/').next().unwrap_or_default();
        if position == 0 && is_among(file_name, RUN_NO_OTHER) {
            break;
        }
        let name = file_name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
        let Some(interpreter) = INTERPRETERS.iter().find(|it| is_among(name, it.names)) else {
            continue;
        };
        let scripts = interpreter.scripts(&words[position + 1..], stdin);
        let mut scripts = scripts.into_iter();
        if let Some(place) = scripts.find_map(|script| callers_text_in(script, arguments)) {
            return Err(mistake!(
                "{place} stands in a script for {file_name}, which would run a caller's text as \
                 code. Pass it as data, with {}",
                interpreter.safe_form.replace("{NAME}", &place)
            ));
        }
    }
    Ok(())
}

/// Returns the first place, as it is written, whose text a caller can choose. The operator sets
/// `vars`, but a person may set their own name or claims at the issuer.
fn callers_text_in(script: &Template, arguments: &Arguments) -> Option<String> {
    let may_be_code = |name: &&str| arguments.get(name).is_some_and(takes_free_text);
    let argument = script.places().find(may_be_code);
    let mut fields = script.caller_fields();
    let field = fields.find(|field| !matches!(field, CallerField::Var(_)));
    let argument = argument.map(|name| format!("{{{name}}}"));
    argument.or(field.map(ToString::to_string))
}

/// Whether an argument can be any text. A number, a switch or a listed choice cannot hold code.
fn takes_free_text(argument: &Argument) -> bool {
    let schema = &argument.schema.json;
    let kind = schema["type"].as_str().unwrap_or_default();
    let is_listed = schema.get("enum").or(schema.get("const")).is_some();
    !is_listed && !is_among(kind, "integer number boolean")
}

impl Interpreter {
    /// Returns whichever of the words after its name, and of its stdin, it runs as a script.
    fn scripts<'a>(&self, words: &[&'a Template], stdin: &'a Template) -> Vec<&'a Template> {
        let mut scripts = Vec::new();
        let mut has_script = false;
        let mut is_script_next = false;
        let mut is_after_unknown_option = false;
        let mut words = words.iter().copied();
        while let Some(word) = words.next() {
            let may_be_a_value = std::mem::take(&mut is_after_unknown_option);
            let text = word.start();
            let option = text.split('=').next().unwrap_or_default();
            let is_whole = word.fixed().as_deref() == Some(option);
            if is_whole && self.is_shell() && is_letters_ending_in_o(option) {
                // As in `-euo pipefail`.
                words.next();
                is_script_next |= self.gives_script(option);
                has_script |= is_script_next;
            } else if is_among(option, self.value_options) || is_among(option, self.file_options) {
                has_script |= is_among(option, self.file_options);
                if is_whole {
                    words.next();
                }
            } else if self.gives_script(option) {
                // The script is in this word, as in `--eval=…` or `-e…`, or else in a later one.
                scripts.push(word);
                has_script = true;
                is_script_next = is_whole && option.chars().all(is_in_option);
            } else if text.starts_with(['-', '+']) {
                // Another option may stand between `-c` and its script.
                is_after_unknown_option = is_whole && option.starts_with("--") && option != "--";
            } else if self.operand == Operand::Host {
                scripts.extend(is_script_next.then_some(word));
                let rest: Vec<_> = words.collect();
                let reads_stdin = !has_script && rest.is_empty();
                scripts.extend(rest.into_iter().chain(reads_stdin.then_some(stdin)));
                return scripts;
            } else if std::mem::take(&mut is_script_next) {
                scripts.push(word);
            } else if self.operand == Operand::Script && !has_script {
                scripts.push(word);
                has_script = true;
            } else if self.operand == Operand::File && may_be_a_value {
                // It is that option's value or the script's file, and options may yet follow.
                has_script = true;
            } else if self.operand == Operand::File {
                let is_stdin = !has_script && is_among(text, "/dev/stdin /dev/fd/0");
                return if is_stdin { vec![stdin] } else { scripts };
            }
            let is_dash = word.fixed().as_deref() == Some("-") && !is_script_next;
            if (is_dash && self.operand == Operand::File)
                || (text == "-s" && self.is_shell() && !has_script)
            {
                break;
            }
        }
        scripts.extend((!has_script).then_some(stdin));
        scripts
    }

    fn is_shell(&self) -> bool {
        self.names == SHELL.names
    }

    fn gives_script(&self, option: &str) -> bool {
        let letters = option.strip_prefix('-').unwrap_or_default();
        let mut letters = letters.chars().take_while(char::is_ascii_alphanumeric);
        // In `-Mstrict` or `-Ilib`, what follows the first letter is that option's value.
        let first = option.get(..2).unwrap_or_default();
        let has_value = is_among(first, self.value_options);
        is_among(option, self.script_words)
            || (!has_value && letters.any(|letter| self.script_letters.contains(letter)))
    }
}

fn is_letters_ending_in_o(option: &str) -> bool {
    option.starts_with(['-', '+']) && !option.starts_with("--") && option.ends_with(['o', 'O'])
}

fn is_in_option(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '-'
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::lenient::Verbatim;

    /// The words have commas between them.
    fn is_refused(run: &str, stdin: &str) -> bool {
        let arguments = json!({
            "x": { "type": "string" },
            "n": { "type": "integer" },
            "e": { "enum": ["a", "b"] },
        });
        let arguments = Arguments::try_from(Verbatim(arguments)).unwrap();
        let words: Vec<_> = run.split(',').map(Template::of_document).collect();
        let words: Vec<_> = words.iter().collect();
        check(&words, &Template::of_document(stdin), &arguments).is_err()
    }

    #[test]
    fn text_in_a_script_is_refused() {
        for run in [
            "sh,-c,wc -l {x}",
            "/bin/bash,-lc,wc -l {x}",
            "bash,-euo,pipefail,-c,wc -l {x}",
            "bash,-c,-e,--,{x}",
            "env,A=1,timeout,5,zsh,-c,echo '{x}'",
            "docker,exec,db,sh,-c,cat {x}",
            "su,app,-c,cat {x}",
            "python3.12,-u,-W,ignore,-c,print('{x}')",
            "python,-cprint('{x}')",
            "node,--eval=f('{x}')",
            "deno,eval,f('{x}')",
            "perl,-Mstrict,-ne,print if /{x}/",
            "ruby,-e,a = 1,-e,puts '{x}'",
            "php,-r,echo '{x}';",
            "pwsh,-NoProfile,-Command,Get-Item,{x}",
            "awk,-F,:,/{x}/,data",
            "sed,-n,s/a/{x}/p,data",
            "ssh,-p,22,host,cat,{x}",
            "psql,shop,-c,select '{x}'",
            "sqlite3,shop.db,select '{x}'",
            "python3,-Ic,print('{x}')",
            "awk,-vname=1,/{x}/",
            "node,--title,t,-e,f('{x}')",
            "sed,-l,80,s/a/{x}/",
            "script,-qc,echo {x},/dev/null",
            "env,-S,echo {x}",
        ] {
            assert!(is_refused(run, ""), "{run}");
        }
        for run in ["sh", "bash,-s,first", "python3,-,first", "ssh,host"] {
            assert!(is_refused(run, "cat {x}"), "{run}");
        }
    }

    #[test]
    fn text_that_a_script_gets_as_data_is_allowed() {
        for run in [
            "sh,-c,wc -l \"$1\",sh,{x}",
            "sh,-c,sleep {n}; echo {e}",
            "bash,report.sh,-c,{x}",
            "python3,-c,import sys,{x}",
            "python3,-m,pydoc,{x}",
            "python3,tool.py,-c,{x}",
            "node,-e,f(),--,{x}",
            "awk,-v,value={x},$1 == value,{x}",
            "awk,-f,report.awk,{x}",
            "sed,-n,1p,{x}",
            "ssh,{x},uptime",
            "grep,-c,{x},data",
            "grep,-r,python,-c,{x}",
            "env,A=1,wc,{x}",
            "env,-u,A,ls,-S,{x}",
            "node,--no-warnings,tool.js,{x}",
        ] {
            assert!(!is_refused(run, "{x}"), "{run}");
        }
    }
}
