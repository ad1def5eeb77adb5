//! Writes files of gate rules.

/// The text of a file with these rules. Each is the lines of one rule, with `; ` for a line break.
pub fn rules_file(rules: &[&str]) -> String {
    let mut file = String::new();
    for rule in rules {
        file += &format!("[[rule]]\n{}\n", rule.replace("; ", "\n"));
    }
    file
}
