//! An edit changes nothing but the intended values, however the template is laid out.

use proptest::prelude::*;

use super::{chain, group_move, group_update};
use crate::{
    change::{Change, Eviction, GroupChange, OnRefusal, VersionFallback},
    cloudformation::{StackChain, Task},
};

#[derive(Clone, Debug)]
struct Layout {
    form: u8,
    indent: String,
    newline: &'static str,
    quote: &'static str,
    comment: String,
    /// Properties round the two that change. Their values look like those, to tempt a search and replace.
    before: Vec<String>,
    after: Vec<String>,
}

fn layouts() -> impl Strategy<Value = Layout> {
    let noise = || prop::collection::vec("1\\.34|1\\.34\\.1-20260610|Version: 1\\.34|[a-zé日🙂 #:{},]{0,12}", 0..3);
    let (newline, quote) = (prop::sample::select(vec!["\n", "\r\n"]), prop::sample::select(vec!["\"", "'"]));
    (0..4_u8, " {1,4}", newline, quote, "|  # [a-zé 1.34:\"]{0,12}", noise(), noise()).prop_map(
        |(form, indent, newline, quote, comment, before, after)| Layout {
            form,
            indent,
            newline,
            quote,
            comment,
            before,
            after,
        },
    )
}

impl Layout {
    /// Written without the editor, so that it can say what the editor should produce.
    fn render(&self, inserted: &[(&str, &str)], own: &[(&str, &str)]) -> String {
        let Self { form, indent, newline, comment, .. } = self;
        let (is_json, is_block) = (*form >= 2, *form == 0);
        let quote = if is_json { "\"" } else { self.quote };
        let noise = |prefix: &str, values: &[String]| -> Vec<_> {
            values.iter().enumerate().map(|(n, value)| (format!("{prefix}{n}"), format!("\"{value}\""))).collect()
        };
        let members = (inserted.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())))
            .chain([("ClusterName".to_owned(), "\"shop\"".to_owned())])
            .chain(noise("A", &self.before))
            .chain(own.iter().map(|(key, value)| ((*key).to_owned(), format!("{quote}{value}{quote}"))))
            .chain(noise("Z", &self.after));
        let members = members.enumerate().map(|(index, (key, value))| match () {
            () if is_json => format!("\"{key}\": {value}"),
            () if is_block && index >= inserted.len() => format!("{key}: {value}{comment}"),
            () => format!("{key}: {value}"),
        });
        let members: Vec<_> = members.collect();
        let head = format!(
            "# Version: 1.34 é{newline}Resources:{comment}{newline}{indent}Group:{newline}{indent}{indent}Properties:"
        );
        let line = format!("{newline}{}", indent.repeat(3));
        match form {
            0 => format!("{head}{line}{}{newline}# the end{newline}", members.join(&line)),
            1 => format!("{head} {{{}}}{comment}{newline}", members.join(", ")),
            2 => format!(
                r#"{{"Description": "é", "Resources":{{"Group":{{"Properties":{{{}}}}}}}}}"#,
                members.join(", ")
            ),
            _ => {
                let members = members.join(&format!(",{newline}\t\t"));
                format!(
                    "{{{newline}\t\"Resources\": {{\"Group\": {{\"Properties\": {{{newline}\t\t{members}{newline}\t}}}}}}{newline}}}"
                )
            }
        }
    }
}

const OLD: [(&str, &str); 2] = [("Version", "1.34"), ("ReleaseVersion", "1.34.1-20260610")];

const NEW: [(&str, &str); 2] = [("Version", "1.35"), ("ReleaseVersion", "1.35.1-20260610")];

proptest! {
    #[test]
    fn replacing_changes_only_the_two_values(layout in layouts()) {
        let update = group_update(&chain(&layout.render(&[], &OLD), &[])).unwrap().unwrap();
        prop_assert_eq!(update.body, Some(layout.render(&[], &NEW)));
    }

    #[test]
    fn inserting_adds_only_the_one_key(layout in layouts()) {
        let group = group_move(OnRefusal::LetEksChoose).group().unwrap().clone();
        let change = Change::Nodegroup(GroupChange { fallback: Some(VersionFallback::AddVersion), ..group });
        let before = chain(&layout.render(&[], &OLD[1..]), &[]);
        let update = before.update(&"Group".into(), Task::Move(&change), &[]).unwrap().unwrap();
        prop_assert_eq!(update.body, Some(layout.render(&[("Version", "\"1.35\"")], &NEW[1..])));
    }

    #[test]
    fn a_lent_switch_leaves_no_trace(layout in layouts(), own in 0..2_usize) {
        let original = layout.render(&[], &[("ForceUpdateEnabled", "false")][..own]);
        let overridden = chain(&original, &[]).update(&"Group".into(), Task::Evict(Eviction::Forced), &[]).unwrap().unwrap();
        let tidied = overridden.after.update(&"Group".into(), Task::Tidy, &overridden.overrides).unwrap().unwrap();
        prop_assert_eq!(tidied.body, Some(original));
    }

    #[test]
    fn a_damaged_template_ends_with_the_new_values_or_is_refused(layout in layouts(), cut in 0..200_usize, junk in "[&*!\\[{|>'\"\n -]{1,3}") {
        let mut text: Vec<_> = layout.render(&[], &OLD).chars().collect();
        let at = cut % text.len();
        text.splice(at..=at, junk.chars());
        let pin = |chain: &StackChain| chain.update(&"Group".into(), Task::Move(&group_move(OnRefusal::Stop)), &[]);
        if let Ok(Some(update)) = pin(&chain(&text.into_iter().collect::<String>(), &[])) {
            prop_assert!(matches!(pin(&update.after), Ok(None)), "{:?}", update.body);
        }
    }
}
