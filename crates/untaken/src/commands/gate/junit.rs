//! Writes a gate's result as JUnit XML, with a test case for each check.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use untaken_cases::SuiteReport;
use untaken_gate::Verdict;
use untaken_wording::join;

use super::checks::{Check, count_with_verdict, list_checks};
use crate::terminal::escape_controls;

type XmlWriter = Writer<Vec<u8>>;

pub(super) fn render(report: &SuiteReport) -> io::Result<String> {
    let checks = list_checks(report);
    let tests = checks.len().to_string();
    let failures = count_with_verdict(&checks, Verdict::Failed).to_string();
    let errors = count_with_verdict(&checks, Verdict::Undetermined).to_string();
    let suite_attributes = [
        ("name", "untaken gate"),
        ("tests", &tests),
        ("failures", &failures),
        ("errors", &errors),
    ];

    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites")
        .with_attributes(suite_attributes)
        .write_inner_content(|xml| {
            xml.create_element("testsuite")
                .with_attributes(suite_attributes)
                .write_inner_content(|xml| write_test_cases(xml, &checks))?;
            Ok(())
        })?;
    Ok(String::from_utf8_lossy(xml.get_ref()).into_owned() + "\n")
}

fn write_test_cases(xml: &mut XmlWriter, checks: &[Check]) -> io::Result<()> {
    for check in checks {
        let class = escape_controls(check.case.as_deref().unwrap_or("rules"));
        let name = escape_controls(&check.name);
        xml.create_element("testcase")
            .with_attributes([("classname", &*class), ("name", &*name)])
            .write_inner_content(|xml| write_result(xml, check))?;
    }
    Ok(())
}

fn write_result(xml: &mut XmlWriter, check: &Check) -> io::Result<()> {
    let problem_element = match check.verdict {
        Verdict::Passed => None,
        Verdict::Failed => Some("failure"),
        // An error and not a skip, so that no viewer shows it as a pass.
        Verdict::Undetermined => Some("error"),
    };
    if let Some(element) = problem_element {
        let details = join(check.details.iter().map(|line| escape_controls(line)), "\n");
        xml.create_element(element)
            .with_attribute(("message", check.summary.as_str()))
            .write_text_content(BytesText::new(&details))?;
    }
    if let Some(warning) = &check.warning {
        xml.create_element("system-out")
            .write_text_content(BytesText::new(&escape_controls(warning)))?;
    }
    Ok(())
}
