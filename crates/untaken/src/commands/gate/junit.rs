//! A test case for each check. What could not be told is an error, so that no viewer shows it as a pass.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use untaken_gate::Verdict;

use super::Gated;
use super::told::{self, Check};
use crate::terminal::inert;

fn write_check(xml: &mut Writer<Vec<u8>>, check: &Check) -> io::Result<()> {
    let (class, name) = (
        inert(check.case.as_deref().unwrap_or("rules")),
        inert(&check.name),
    );
    let case = xml
        .create_element("testcase")
        .with_attributes([("classname", &*class), ("name", &*name)]);
    case.write_inner_content(|xml| {
        let lines = Vec::from_iter(check.lines.iter().map(|line| inert(line))).join("\n");
        if check.verdict != Verdict::Passed {
            let element = xml.create_element(if check.verdict == Verdict::Failed {
                "failure"
            } else {
                "error"
            });
            element
                .with_attribute(("message", check.summary.as_str()))
                .write_text_content(BytesText::new(&lines))?;
        }
        check.warning.iter().try_for_each(|it| {
            xml.create_element("system-out")
                .write_text_content(BytesText::new(&inert(it)))
                .map(drop)
        })
    })
    .map(drop)
}

pub(super) fn of(gated: &Gated) -> String {
    let (checks, mut xml) = (
        told::checks(gated),
        Writer::new_with_indent(Vec::new(), ' ', 2),
    );
    let having = |verdict| {
        checks
            .iter()
            .filter(|it| it.verdict == verdict)
            .count()
            .to_string()
    };
    let (tests, failures, errors) = (
        checks.len().to_string(),
        having(Verdict::Failed),
        having(Verdict::Undetermined),
    );
    let counts = [
        ("name", "untaken gate"),
        ("tests", &tests),
        ("failures", &failures),
        ("errors", &errors),
    ];
    // Writing to memory cannot fail.
    _ = xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)));
    _ = xml
        .create_element("testsuites")
        .with_attributes(counts)
        .write_inner_content(|xml| {
            let suite = xml.create_element("testsuite").with_attributes(counts);
            suite
                .write_inner_content(|xml| {
                    checks.iter().try_for_each(|check| write_check(xml, check))
                })
                .map(drop)
        });
    String::from_utf8_lossy(xml.get_ref()).into_owned() + "\n"
}
