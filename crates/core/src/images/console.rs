//! Cutting an instance's console output down to the part that tells, without the secrets that boot scripts echo.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::base::text::clipped;

const LINES: usize = 6;

const LINE_CHARS: usize = 160;

/// Each pattern keeps its first group and masks the rest of its match.
static SECRETS: LazyLock<Result<Vec<Regex>, regex_lite::Error>> = LazyLock::new(|| {
    [
        r"(?s)()-----BEGIN [A-Z ]*KEY-----.*?(?:-----END [A-Z ]*KEY-----|$)",
        r"(://)[^/\s]+@",
        r"()[\w.%-]+:[^\s/]\S*@",
        r"(?i)((?:login|sshpass|mysql)\b[^\n]*?\s-p ?)\S+",
        r"(?i)((?:password|passwd|passphrase|secret|token|credential|authorization|api[-_]?key|access[-_]?key|_pass|_key|_pw)[\w-]*[^\w\n]{0,3}[=:][ \t]*)[^\n]+",
        r"(?i)((?:--?[\w-]*(?:password|secret|token|key)[\w-]*|--user|\s-u|bearer|basic|pro attach)[ \t]+)\S+",
        r"()\b(?:AKIA|ASIA)[A-Z0-9]{12,}",
        r"()[A-Za-z0-9+=_]{32,}[A-Za-z0-9+/=_.-]*",
    ]
    .into_iter()
    .map(Regex::new)
    .collect()
});

/// The last lines of `output`, led by the last complaints before them.
pub fn excerpt(output: &str) -> String {
    let Ok(secrets) = &*SECRETS else { return "(withheld: it could not be masked)".to_owned() };
    let masked =
        secrets.iter().fold(output.to_owned(), |text, secret| secret.replace_all(&text, "${1}***").into_owned());
    let printable = |line: &str| line.chars().filter(|c| !c.is_control()).collect::<String>();
    let lines: Vec<_> = masked.lines().map(printable).filter(|line| !line.trim().is_empty()).collect();
    let (earlier, last) = lines.split_at(lines.len().saturating_sub(LINES / 2));
    let is_complaint = |line: &&String| {
        ["error", "fail", "fatal", "panic", "timed out"].iter().any(|it| line.to_lowercase().contains(it))
    };
    let mut telling: Vec<_> = earlier.iter().rev().filter(is_complaint).take(LINES / 2).collect();
    telling.reverse();
    match telling.into_iter().chain(last).map(|line| clipped(line.trim(), LINE_CHARS)).collect::<Vec<_>>() {
        none if none.is_empty() => "(there is none)".to_owned(),
        lines => lines.join(" ⏎ "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_survives_the_chatter_after_it() {
        let output = format!("boot\r\nERROR: timed out configuring the kubelet snap\r\n{}", "waiting\n".repeat(500));
        assert_eq!(excerpt(&output), "ERROR: timed out configuring the kubelet snap ⏎ waiting ⏎ waiting ⏎ waiting");
    }

    #[test]
    fn credentials_are_masked() {
        for line in [
            "+ export https_proxy=http://bob:hunter2@proxy.example:3128",
            "+ export https_proxy=http://bob:p@hunter2@proxy.example:3128",
            "https_proxy=bob:hunter2@proxy:3128",
            "http://bob:a/hunter2@proxy",
            "docker login -u bob -p hunter2",
            "+ DB_PASSWORD='two words hunter2'",
            r#"{"SecretAccessKey": "hunter2"}"#,
            "curl -H 'Authorization: Bearer hunter2'",
            "+ curl -u bob:hunter2 https://example.com",
            "+ agent --api-key hunter2",
            "+ pro attach hunter2",
            "-----BEGIN RSA PRIVATE KEY-----\nhunter2",
            "id AKIAHUNTER2HUNTER2HUNT",
            "blob hunter2aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa==",
        ] {
            let masked = excerpt(line);
            assert!(!masked.to_lowercase().contains("hunter2") && masked.contains("***"), "{masked}");
        }
        assert!(excerpt("failed: http://bob:hunter2@proxy.example:3128").ends_with("proxy.example:3128"));
    }
}
