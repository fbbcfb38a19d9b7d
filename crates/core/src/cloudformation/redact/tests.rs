use super::redact;
use crate::{
    cloudformation::{Author, Parameter, Stack, StackStatus, syntax, syntax::Node},
    fixtures,
};

const TEMPLATE: &str = "
Parameters:
  Version: {Type: String, Default: '1.34'}
  Hook: {Type: String, NoEcho: true, Default: hunter2}
  Debug: {Type: String, NoEcho: true, AllowedValues: ['yes', 'no']}
  Arguments: {Type: String, Default: --token hunter2}
  UserData: {Type: String}
  Tier: {Type: String}
Mappings:
  Config: {Environment: {Version: '1.34'}}
  DbPassword: {eu: {value: hunter2}}
Conditions:
  HasArguments: !Not [!Equals [!Ref Arguments, '']]
  IsLive: !Equals [!Ref Tier, live]
Outputs:
  AdminPassword: {Value: hunter2}
Resources:
  Template:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        UserData:
          Fn::Base64: !Sub |
            export PASSWORD=hunter2
            bootstrap ${Arguments} ${UserData} ${Tier}

        MetadataOptions: {HttpTokens: required}
  Instance:
    Properties:
      UserData: !Join
        - ''
        - - one
          # - export TOKEN=hunter2
      Token:
      Name: kept
  Function:
    Properties: {Environment: !If [IsLive, {Variables: {A: hunter2}}, x], InlineCode: hunter2, SecretKey: hunter2, Topic: !Ref Hook}
  Chart:
    Properties: {Chart: grafana, Values: hunter2}
  Group:
    Properties:
      Version: !Ref Version
      Tags: {Environment: production}
";

fn stack(id: &str, body: &str, parameters: &[(&str, &str)], physical_ids: &[(&str, &str)]) -> Stack {
    let parameter =
        |&(key, value): &(&str, &str)| (key.to_owned(), Parameter { value: value.into(), ..Parameter::default() });
    Stack {
        id: id.into(),
        name: id.into(),
        status: StackStatus("CREATE_COMPLETE".into()),
        service_role: None,
        description: None,
        author: Author::Other,
        body: body.into(),
        parameters: parameters.iter().map(parameter).collect(),
        physical_ids: physical_ids.iter().map(|&(logical, physical)| (logical.into(), physical.into())).collect(),
        exports: [].into(),
        location: fixtures::home(),
    }
}

#[test]
fn secrets_go_and_the_rest_stays_as_it_was_written() {
    let secrets = [("Hook", "****"), ("Debug", "****"), ("Arguments", "hunter2"), ("UserData", "hunter2")];
    let parameters = [&secrets[..], &[("Version", "1.34"), ("Tier", "live")]].concat();
    let mut stacks = [stack("id", TEMPLATE, &parameters, &[("Template", "lt-1")])];
    redact(&mut stacks, |id| format!("data of {id}")).unwrap();
    let [redacted] = stacks;
    assert!(!format!("{redacted:?}").contains("hunter2"), "{redacted:?}");

    let root = syntax::parse(&redacted.body).unwrap();
    let text = |path: &str| root.get(&Vec::from_iter(path.split('.'))).and_then(Node::text);
    assert_eq!(text("Resources.Template.Properties.LaunchTemplateData.UserData"), Some("data of lt-1"));
    assert_eq!(text("Resources.Template.Properties.LaunchTemplateData.MetadataOptions.HttpTokens"), Some("required"));
    assert_eq!(text("Resources.Instance.Properties.Name"), Some("kept"));
    assert_eq!(text("Mappings.Config.Environment.Version"), Some("1.34"));
    assert!(redacted.body.ends_with(&TEMPLATE[TEMPLATE.find("  Group:").unwrap()..]));
    assert_eq!(
        ["Version", "Tier", "Debug"].map(|key| redacted.parameters[key].value.as_str()),
        ["1.34", "live", "yes"]
    );
}

#[test]
fn a_secret_goes_on_both_sides_of_a_nested_stack() {
    let parent = "
Parameters: {Hidden: {Type: String, NoEcho: true}, Script: {Type: String}, Version: {Type: String}}
Resources:
  Child:
    Properties:
      Parameters: {Plain: !Ref Hidden, Quiet: hunter2, Boot: !Ref Script, Version: !Ref Version}
";
    let child = "
Parameters: {Plain: {Type: String}, Quiet: {Type: String, NoEcho: true}, Boot: {Type: String}, Version: {Type: String}}
Resources:
  It: {Properties: {A: !Ref Plain, B: !Ref Quiet, UserData: !Ref Boot, Version: !Ref Version}}
";
    let mut stacks = [
        stack(
            "parent",
            parent,
            &[("Hidden", "****"), ("Script", "hunter2"), ("Version", "1.34")],
            &[("Child", "child")],
        ),
        stack(
            "child",
            child,
            &[("Plain", "hunter2"), ("Quiet", "****"), ("Boot", "hunter2"), ("Version", "1.34")],
            &[],
        ),
    ];
    redact(&mut stacks, |_| "data".into()).unwrap();
    assert!(!format!("{stacks:?}").contains("hunter2"), "{stacks:?}");
    assert!(stacks.iter().all(|stack| stack.parameters["Version"].value == "1.34"));
    assert!(stacks[0].body.contains("Version: !Ref Version"));
}
