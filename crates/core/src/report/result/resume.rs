//! The commands that pick up where a run stopped.

use super::{Evidence, RunResult};
use crate::{
    base::{
        Code,
        text::{is_control, shell_word},
    },
    report::notice::RunRef,
    request,
    state::Plan,
};

/// Beyond this a command would be cut short in a finding, which is worse than none.
const INPUT_BYTES_MAX: usize = 1_000;

pub(super) fn add_commands(result: &mut RunResult, evidence: &Evidence<'_>) {
    let ours = RunRef::of(evidence.run, evidence.stack).run_command("resume");
    let theirs = aws_command(evidence);
    let Some(first) = ours.as_ref().or(theirs.as_ref()) else { return };
    result.summary = format!("{} To resume: {first}", result.summary);
    let message = format!("A new execution reads the live cluster and does what is left. Start it with `{first}`.");
    result.findings.push(Code::Resume.info("run", message, theirs.as_ref().unwrap_or(first)));
    result.resume_command = ours;
}

/// `None` unless the whole request can be written out as it is.
fn aws_command(Evidence { run, input, plan, .. }: &Evidence<'_>) -> Option<String> {
    let input = shell_word(&request::resumed(input, plan.and_then(Plan::pinned_target)).to_string());
    if input.len() > INPUT_BYTES_MAX || input.contains(is_control) {
        return None;
    }
    let (region, machine) = (run.root.execution.location()?.region, &run.root.state_machine);
    Some(format!("aws stepfunctions start-execution --region {region} --state-machine-arn {machine} --input {input}"))
}
