//! Reading a scenario file, however it was saved, and refusing what would be silently ignored.

use std::collections::BTreeSet;

use encoding_rs::{Encoding, UTF_8};
use serde_json::{Map, Value};

use super::{Deed, Fault, Scenario, clusters::split_clusters};
use crate::base::{Error, Json, Place, QUOTAS};

// The members of AWS's describe replies, and the format's own additions.
const CLUSTER: &str = "name version status patchVersions arn createdAt endpoint roleArn resourcesVpcConfig \
    kubernetesNetworkConfig logging identity certificateAuthority clientRequestToken platformVersion tags \
    encryptionConfig connectorConfig id health outpostConfig accessConfig upgradePolicy zonalShiftConfig \
    remoteNetworkConfig computeConfig storageConfig deletionProtection controlPlaneScalingConfig \
    kubeApiServerConfig kubeSchedulerConfig kubeControllerManagerConfig";

const NODEGROUP: &str = "nodegroupName amiType version releaseVersion status scalingConfig nodegroupArn clusterName \
    createdAt modifiedAt capacityType instanceTypes subnets remoteAccess nodeRole labels taints resources diskSize \
    health updateConfig nodeRepairConfig launchTemplate tags warmPoolConfig";

const SCALING_GROUP: &str = "AutoScalingGroupName AutoScalingGroupARN LaunchConfigurationName LaunchTemplate \
    MixedInstancesPolicy MinSize MaxSize DesiredCapacity DefaultCooldown AvailabilityZones HealthCheckType Instances \
    CreatedTime SuspendedProcesses VPCZoneIdentifier Tags WarmPoolConfiguration DesiredCapacityType \
    NewInstancesProtectedFromScaleIn LifecycleHooks ScalingPolicies";

const ADDON: &str = "addonName addonVersion status clusterName health addonArn createdAt modifiedAt \
    serviceAccountRoleArn tags publisher owner marketplaceInformation configurationValues podIdentityAssociations \
    namespaceConfig";

const CLUSTER_VERSION: &str = "clusterVersion clusterType defaultPlatformVersion defaultVersion releaseDate \
    endOfStandardSupportDate endOfExtendedSupportDate status versionStatus kubernetesPatchVersion \
    controlPlaneScalingTiers controlPlaneComponentConfig";

const INSIGHT: &str = "id name category kubernetesVersion lastRefreshTime lastTransitionTime description \
    insightStatus recommendation additionalInfo resources categorySpecificSummary afterRefresh";

const STACK: &str = "StackName TemplateBody Resources StackId ChangeSetId Description Parameters CreationTime \
    DeletionTime LastUpdatedTime RollbackConfiguration StackStatus StackStatusReason DisableRollback NotificationARNs \
    TimeoutInMinutes Capabilities Outputs RoleARN Tags EnableTerminationProtection ParentId RootId DriftInformation \
    RetainExceptOnCreate DeletionMode DetailedStatus LastOperations";

impl Scenario {
    pub const BYTES_MAX: usize = 16 * 1024 * 1024;

    /// With every check that needs no knowledge of the simulated services.
    pub(crate) fn load(bytes: &[u8]) -> Result<Self, Error> {
        let documents = read_object(bytes).and_then(split_clusters).map_err(Error::Scenario)?;
        let (count, mut all) = (documents.len(), Vec::new());
        for (index, document) in documents.into_iter().enumerate() {
            let place = if count > 1 { format!("clusters[{index}]: ") } else { String::new() };
            all.push(Self::of_one_cluster(document).map_err(|why| Error::Scenario(place + &why))?);
        }
        if count > 1 {
            distinct("clusters", Vec::from_iter(all.iter().flat_map(Self::own_arns)).iter())
                .map_err(Error::Scenario)?;
        }
        let mut all = all.into_iter();
        let first = all.next().ok_or_else(|| Error::Scenario("the scenario has no cluster".to_owned()))?;
        Ok(Self { other_clusters: all.collect(), ..first })
    }

    fn of_one_cluster(document: Value) -> Result<Self, String> {
        let has_request = document.get("request").is_some();
        let scenario: Self = serde_path_to_error::deserialize(document)
            .map_err(|error| describe(&error.path().to_string(), &error.inner().to_string()))?;
        match &scenario.fleet {
            None if !has_request => Err("the scenario needs a `request` or, for a rollout, a `fleet`".to_owned()),
            Some(_) if !scenario.request.is_null() => {
                Err("`fleet` stands in place of `request`; remove one of them".to_owned())
            }
            _ => scenario.check().map(|()| scenario),
        }
    }

    fn check(&self) -> Result<(), String> {
        known_keys("cluster", &self.cluster.rest, CLUSTER)?;
        self.nodegroups.iter().try_for_each(|it| known_keys("nodegroups", &it.rest, NODEGROUP))?;
        self.addons.iter().try_for_each(|it| known_keys("addons", &it.rest, ADDON))?;
        self.cluster_versions.iter().try_for_each(|it| known_keys("clusterVersions", &it.rest, CLUSTER_VERSION))?;
        self.stacks.iter().try_for_each(|it| known_keys("stacks", &it.rest, STACK))?;
        self.auto_scaling_groups.iter().try_for_each(|it| known_keys("autoScalingGroups", &it.rest, SCALING_GROUP))?;
        distinct("autoScalingGroups", self.auto_scaling_groups.iter().map(|it| &it.name))?;
        if self
            .people
            .iter()
            .any(|it| matches!(it.does, Deed::Start | Deed::StartNow) != (it.request.is_some() && it.second.is_some()))
        {
            return Err("people: `request` goes with `does: start` and a `second`".to_owned());
        }
        for insight in &self.insights {
            known_keys("insights", insight.as_object().ok_or("insights: each is an object")?, INSIGHT)?;
        }
        if self.subnets.iter().any(|subnet| subnet.text("/SubnetId").is_empty()) {
            return Err("subnets: each needs a `SubnetId`".to_owned());
        }
        let quotas: Vec<_> = QUOTAS.iter().map(|(code, ..)| *code).collect();
        if let Some(code) = self.quotas.keys().find(|code| !quotas.contains(&code.as_str())) {
            return Err(format!("quotas: {code:?} is no vCPU quota{}", hint(code, &quotas)));
        }
        distinct("nodegroups", self.nodegroups.iter().map(|it| &it.nodegroup_name))?;
        distinct("addons", self.addons.iter().map(|it| &it.addon_name).chain(&self.absent_addons))?;

        for Place { account, region, .. } in [self.place(), self.home()] {
            if account.len() != 12 || !account.bytes().all(|b| b.is_ascii_digit()) {
                return Err(format!("account: {account:?} is not 12 digits; write them in quotes"));
            }
            if region.split('-').count() < 3 || !region.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
                return Err(format!("region: {region:?} is not a region's code, such as eu-west-1"));
            }
        }
        if self.alarms.iter().any(|alarm| alarm.text("/AlarmName").is_empty()) {
            return Err("alarms: each needs an `AlarmName`".to_owned());
        }
        if !(2000..3000).contains(&self.now.to_zoned(jiff::tz::TimeZone::UTC).year()) {
            return Err("now: the year must be from 2000 to 2999".to_owned());
        }
        if let Some(index) = self.kubernetes.iter().position(|it| !is_manifest(it)) {
            return Err(format!("kubernetes[{index}]: a manifest needs `kind` and `metadata.name`"));
        }
        self.check_broken_workloads()
    }

    /// With a misspelt one, the rehearsal would pass and prove nothing.
    fn check_broken_workloads(&self) -> Result<(), String> {
        let applied = self
            .faults
            .iter()
            .filter_map(|it| if let Fault::OutsideApply { manifest, .. } = it { Some(manifest) } else { None });
        let name = |it: &Value| {
            format!("{}/{}", it["metadata"]["namespace"].as_str().unwrap_or("default"), it.text("/metadata/name"))
        };
        let names: Vec<_> = self.kubernetes.iter().chain(applied).map(name).collect();
        let known: Vec<_> = names.iter().map(String::as_str).collect();
        for fault in &self.faults {
            if let Fault::BreaksOnNewNodes { workload } = fault
                && !workload.starts_with("kube-system/")
                && !names.contains(workload)
            {
                return Err(format!("breaksOnNewNodes: no workload is called {workload:?}{}", hint(workload, &known)));
            }
        }
        Ok(())
    }
}

pub(crate) fn is_manifest(object: &Value) -> bool {
    !object.text("/kind").is_empty() && !object.text("/metadata/name").is_empty()
}

/// Reads a YAML or JSON object, however the file was saved.
pub fn read_object(bytes: &[u8]) -> Result<Map<String, Value>, String> {
    if bytes.len() > Scenario::BYTES_MAX {
        return Err(format!("the file is larger than {} MiB", Scenario::BYTES_MAX >> 20));
    }
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes.get(mark..).unwrap_or_default());
    let text = text.ok_or_else(|| format!("the file is not valid {}; save it as UTF-8", encoding.name()))?;
    // YAML reads JSON too, except when it is indented with tabs.
    let text = if text.trim_start().starts_with('{') && serde_json::from_str::<Value>(&text).is_ok() {
        text.replace('\t', " ").into()
    } else {
        text
    };
    // Room for a file of the largest size that is all pods.
    let budget = serde_saphyr::budget! { max_nodes: 4_000_000, max_events: 8_000_000 };
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false, budget: budget };
    match serde_saphyr::from_str_with_options(&text, options).map_err(|error| explain(&error.to_string()))? {
        Value::Object(members) => Ok(members),
        _ => Err("the file must hold one YAML or JSON object, with keys such as `cluster`".to_owned()),
    }
}

/// The parser tells of its limits in its own terms.
fn explain(error: &str) -> String {
    if ["budget breached", "limit exceeded"].iter().any(|sign| error.contains(sign)) {
        return "the file is past the limits on nesting and aliases; keep to 64 levels, and write out what aliases repeat".to_owned();
    }
    error.to_owned()
}

/// Turns serde's list of every expected key into the one that was probably meant.
fn describe(path: &str, message: &str) -> String {
    let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    let place = if path == "." { "the scenario" } else { path };
    match quoted.split_first() {
        Some((typed, known)) if message.starts_with("unknown ") => {
            format!("{place}: unknown key{}", hint(typed, known))
        }
        _ => format!("{place}: {message}"),
    }
}

pub(crate) fn hint(typed: &str, known: &[&str]) -> String {
    let distance = |key: &&&str| strsim::osa_distance(&typed.to_lowercase(), &key.to_lowercase());
    match known.iter().min_by_key(distance).filter(|key| distance(key) <= 3) {
        Some(key) => format!("; did you mean `{key}`?"),
        None => format!("; use one of: {}", known.join(", ")),
    }
}

fn known_keys(place: &str, members: &Map<String, Value>, known: &str) -> Result<(), String> {
    let known: Vec<_> = known.split_whitespace().collect();
    let unknown = members.keys().find(|key| !known.contains(&key.as_str()));
    unknown.map_or(Ok(()), |key| Err(format!("{place}: unknown key {key:?}{}", hint(key, &known))))
}

fn distinct<'a>(place: &str, mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    names.find(|name| !seen.insert(*name)).map_or(Ok(()), |name| Err(format!("{place}: {name:?} is given twice")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALLEST: &str = "request: {cluster: shop, targetVersion: 1.35}\ncluster: {name: shop, version: 1.34}\n";

    #[test]
    fn files_are_read_however_they_were_saved() {
        let json = "{\n\t\"request\": {\"cluster\": \"shop\", \"targetVersion\": 1.35},\n\t\"cluster\": {\"name\": \"shop\", \"version\": \"1.34\"}\n}";
        let expected = serde_json::to_value(Scenario::from_bytes(SMALLEST.as_bytes()).unwrap()).unwrap();
        for text in [SMALLEST, json] {
            let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
            for bytes in [text.as_bytes(), windows.as_bytes(), &utf16] {
                assert_eq!(serde_json::to_value(Scenario::from_bytes(bytes).unwrap()).unwrap(), expected);
            }
        }
    }

    #[test]
    fn what_is_too_large_or_too_deep_is_refused() {
        let level = |n: usize| format!("\n  - &a{n} [{}]", vec![format!("*a{}", n - 1); 10].join(", "));
        let bomb = |seed: &str| format!("kubernetes:\n  - &a0 {seed}{}", (1..12).map(level).collect::<String>());
        for (extra, expected) in [
            (format!("about: {}", "x".repeat(Scenario::BYTES_MAX)), "larger than 16 MiB"),
            (format!("kubernetes: {}{}", "[".repeat(100_000), "]".repeat(100_000)), "limits"),
            (format!("kubernetes: {}{}", "[".repeat(65), "]".repeat(65)), "limits"),
            (bomb("x"), "limits"),
            (bomb(&"x".repeat(1 << 20)), "limits"),
        ] {
            let error = Scenario::from_bytes(format!("{SMALLEST}{extra}").as_bytes()).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn mistakes_are_named_with_their_fix() {
        for (extra, expected) in [
            ("nodeGroups: []", "nodeGroups: unknown key; did you mean `nodegroups`?"),
            ("nodegroups: [{nodegroupName: a, amitype: X}]", "did you mean `amiType`?"),
            ("nodegroups: [{nodegroupName: a, version: 1.30}]", "\"1.3\" is not a Kubernetes minor version"),
            ("faults: [{error: {action: 'eks:UpdateAdon', code: X}}]", "did you mean `eks:UpdateAddon`?"),
            ("faults: [{pageSize: 0}]", "faults[0].pageSize"),
            ("kubernetes: [{kind: Pod}]", "needs `kind` and `metadata.name`"),
            ("cluster: {}", "duplicate"),
        ] {
            let error = Scenario::from_bytes(format!("{SMALLEST}{extra}").as_bytes()).unwrap_err().to_string();
            assert!(error.contains(expected), "{extra}: {error}");
        }
    }
}
