//! Deploying the shipped templates, as far as their roles, variables and outputs go.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    base::{BUCKET, Json, OPERATOR_ROLE, Place, READER_ROLE, Role, STACK, to_json},
    model::{
        World,
        iam::{Grants, Principal, Who, policy::statements, rbac},
        stacks::template::{Evaluator, parse, scalar},
    },
    scenario::{Fault, Stack},
};

type Template = LazyLock<Result<Value, String>>;

static MAIN: Template = LazyLock::new(|| parse(include_str!("../../../../infra/template.yaml")));

static CLUSTER_ROLES: Template = LazyLock::new(|| parse(include_str!("../../../../infra/cluster-roles.yaml")));

/// IAM's quotas: a managed policy's characters without white space, and a role's managed policies.
const POLICY_CHARS_MAX: usize = 6_144;

const POLICIES_MAX: usize = 10;

const ROLES: [(Role, &str, &str); 2] =
    [(Role::Reader, "ReaderRole", READER_ROLE), (Role::Operator, "OperatorRole", OPERATOR_ROLE)];

/// A template's sections, with every function call made.
struct Deployed {
    resources: BTreeMap<String, Value>,
    globals: Value,
    outputs: Value,
    /// Policies that the template does not make, as statements by ARN.
    own_policies: BTreeMap<String, Value>,
}

impl Grants {
    pub(crate) fn deploy(world: &World) -> Result<Self, String> {
        let mut grants = Self::default();
        let main = deploy(&MAIN, world, world.scenario.home(), &parameters(world))?;
        // In another account the same template is deployed by hand, with the same values.
        let passed = main.resources.get("ClusterRoles").map(|it| it["Properties"]["Parameters"].clone());
        let passed = BTreeMap::deserialize(passed.unwrap_or_default()).map_err(|error| error.to_string())?;
        grants
            .add_cluster_roles(&deploy(&CLUSTER_ROLES, world, world.region.place(), &passed)?, world.region.place())?;
        grants.add_own_roles(&main, world.scenario.home())?;

        let variables = main.globals["Function"]["Environment"]["Variables"].clone();
        grants.environment = BTreeMap::deserialize(variables).map_err(|error| error.to_string())?;
        let outputs = main.outputs.as_object().into_iter().flatten();
        grants.outputs = outputs.map(|(key, it)| json!({"OutputKey": key, "OutputValue": it["Value"]})).collect();
        if world.has_fault(|fault| matches!(fault, Fault::ReleasedRbac(true))) {
            grants.rbac = rbac::released()?;
        } else if !world.has_fault(|fault| matches!(fault, Fault::NoRbac(true))) {
            grants.rbac = rbac::shipped()?;
        }
        let is_enrolled = |role| !world.has_fault(|fault| matches!(fault, Fault::NoAccessEntry(it) if *it == role));
        let may_only_read = world.has_fault(|fault| matches!(fault, Fault::ReadOnly(Role::Operator)));
        let groups = [
            (Role::Reader, "stepup:reader"),
            (Role::Operator, if may_only_read { "stepup:reader" } else { "stepup:operator" }),
        ];
        grants.entries = groups
            .into_iter()
            .filter(|(role, _)| is_enrolled(*role))
            .map(|(role, it)| (role, vec![it.to_owned()]))
            .collect();
        grants.orphaned = world
            .faults
            .iter()
            .filter_map(|fault| if let Fault::RoleRecreated(role) = fault { Some(*role) } else { None })
            .collect();
        Ok(grants)
    }

    fn add_cluster_roles(&mut self, deployed: &Deployed, place: Place<'_>) -> Result<(), String> {
        for (role, logical_id, _) in ROLES {
            let properties = deployed.resources.get(logical_id).map_or(&Value::Null, |it| &it["Properties"]);
            let arn = place.arn("iam", &format!("role/{}", properties.text("/RoleName")));
            let mut trust = properties.list("/AssumeRolePolicyDocument/Statement").to_vec();
            for statement in trust.iter_mut() {
                statement.fill(json!({"Resource": arn}));
            }
            self.resource_policies.extend(statements(&trust.into())?);
            self.principals.insert(Who::Role(role), deployed.principal(arn, properties.list("/ManagedPolicyArns"))?);
        }
        Ok(())
    }

    fn add_own_roles(&mut self, deployed: &Deployed, home: Place<'_>) -> Result<(), String> {
        for (logical_id, resource) in &deployed.resources {
            let properties = &resource["Properties"];
            let who = match resource.text("/Type") {
                "AWS::Serverless::Function" => Who::Function(function_name(resource).to_owned()),
                "AWS::Serverless::StateMachine" => {
                    Who::Machine(home.arn("states", &format!("stateMachine:{}", properties.text("/Name"))))
                }
                "AWS::S3::BucketPolicy" => {
                    self.resource_policies.extend(statements(&properties["PolicyDocument"]["Statement"])?);
                    continue;
                }
                _ => continue,
            };
            for event in properties["Events"].as_object().into_iter().flat_map(|events| events.values()) {
                self.watchers
                    .push((function_name(resource).to_owned(), event["Properties"]["Pattern"]["detail"].clone()));
            }
            let arn = home
                .arn("iam", &format!("role{}{STACK}-{logical_id}Role", properties["RolePath"].as_str().unwrap_or("/")));
            self.principals.insert(who, deployed.principal(arn, properties.list("/Policies"))?);
        }
        Ok(())
    }
}

impl Deployed {
    /// Each of `policies` is written out, or else is a managed one's logical id or ARN.
    fn principal(&self, arn: String, policies: &[Value]) -> Result<Principal, String> {
        if policies.len() > POLICIES_MAX {
            return Err(format!("deployment: {arn} has more than IAM's {POLICIES_MAX} policies"));
        }
        let mut all = Vec::new();
        for policy in policies {
            let name = policy.text("");
            let document = self.resources.get(name).map_or(policy, |it| &it["Properties"]["PolicyDocument"]);
            if document.to_string().len() > POLICY_CHARS_MAX {
                return Err(format!("deployment: the policy {name} has more than IAM's {POLICY_CHARS_MAX} characters"));
            }
            all.extend(statements(self.own_policies.get(name).unwrap_or(&document["Statement"]))?);
        }
        Ok(Principal { arn, statements: all })
    }
}

fn function_name(resource: &Value) -> &str {
    resource.text("/Properties/CodeUri").trim_end_matches('/').rsplit('/').next().unwrap_or("")
}

/// Unless the scenario says otherwise, the deployment has been given all that is in it.
fn parameters(world: &World) -> BTreeMap<String, String> {
    let of_stacks = |text: fn(&Stack) -> &str| Vec::from_iter(world.region.stacks.iter().map(text)).join(",");
    let mut all = BTreeMap::from([
        ("ClusterNames".to_owned(), world.cluster.control_plane.name.clone()),
        ("StackNames".to_owned(), of_stacks(|stack| &stack.stack_name)),
        ("StackRoles".to_owned(), of_stacks(|stack| stack.get("RoleARN").text(""))),
        (
            "ScalingGroupNames".to_owned(),
            Vec::from_iter(world.region.auto_scaling_groups.iter().map(|it| it.name.as_str())).join(","),
        ),
        ("ParameterPaths".to_owned(), "/*".to_owned()),
        ("TemplateBuckets".to_owned(), "*".to_owned()),
    ]);
    all.extend(
        (world.scenario.home().account != world.region.account)
            .then(|| ("ClusterAccounts".to_owned(), world.region.account.clone())),
    );
    all.extend(world.scenario.deployment.parameters.clone());
    all
}

fn deploy(
    template: &Template,
    world: &World,
    place: Place<'_>,
    given: &BTreeMap<String, String>,
) -> Result<Deployed, String> {
    let template = LazyLock::force(template).clone()?;
    let given: Vec<_> =
        given.iter().map(|(key, value)| json!({"ParameterKey": key, "ParameterValue": value})).collect();
    let parameters = world.bind(&template, &given, &[]).map_err(|why| format!("deployment: {why}"))?;
    let stack = json!({"StackName": STACK, "TemplateBody": "", "Parameters": parameters, "Resources": to_json(&physical_ids(&template, place))});
    let stack = Stack::deserialize(stack).map_err(|error| error.to_string())?;
    let evaluator = Evaluator::at(place, world, &stack, template);
    Ok(Deployed {
        resources: evaluator.resources(),
        globals: evaluator.section("Globals"),
        outputs: evaluator.section("Outputs"),
        own_policies: world.scenario.deployment.policies.clone(),
    })
}

/// What `Ref` and `GetAtt` give.
fn physical_ids(template: &Value, place: Place<'_>) -> BTreeMap<String, String> {
    let mut ids = BTreeMap::new();
    for (id, resource) in template["Resources"].as_object().into_iter().flatten() {
        let (own, attributes) = match resource.text("/Type") {
            "AWS::S3::Bucket" => {
                (BUCKET.to_owned(), vec![("Arn".to_owned(), format!("arn:{}:s3:::{BUCKET}", place.partition))])
            }
            "AWS::SNS::Topic" => (place.arn("sns", &format!("{STACK}-{id}")), Vec::new()),
            "AWS::Serverless::Function" => {
                let arn = place.arn("lambda", &format!("function:{}", function_name(resource)));
                let suffixes = [("Arn", ""), ("Version", ":1"), ("Alias", ":live")];
                (
                    function_name(resource).to_owned(),
                    suffixes.map(|(key, it)| (key.to_owned(), format!("{arn}{it}"))).to_vec(),
                )
            }
            "AWS::Serverless::StateMachine" => {
                let name = scalar(&resource["Properties"]["Name"]["Fn::Sub"])
                    .unwrap_or_default()
                    .replace("${AWS::StackName}", STACK);
                (place.arn("states", &format!("stateMachine:{name}")), vec![("Name".to_owned(), name)])
            }
            "AWS::CloudFormation::Stack" => {
                let output = |(_, id, name)| (format!("Outputs.{id}Arn"), place.arn("iam", &format!("role/{name}")));
                (id.clone(), ROLES.map(output).to_vec())
            }
            _ => (id.clone(), vec![("Arn".to_owned(), place.arn("iam", &format!("role/{STACK}-{id}")))]),
        };
        ids.extend(attributes.into_iter().map(|(key, value)| (format!("{id}.{key}"), value)));
        ids.insert(id.clone(), own);
    }
    ids
}
