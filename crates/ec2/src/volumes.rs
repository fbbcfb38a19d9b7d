//! A launch template's volumes, as they must be sent beside a new image.
//!
//! A new version inherits no snapshot, and a snapshot of the root volume would boot in the image's place.

use aws_sdk_ec2::types::{
    BlockDeviceMapping, EbsBlockDevice, LaunchTemplateBlockDeviceMapping, LaunchTemplateBlockDeviceMappingRequest,
    LaunchTemplateEbsBlockDeviceRequest, ResponseLaunchTemplateData,
};
use stepup_core::images::Ami;

/// All the volumes, without the root's snapshot. `None` if no volume has a snapshot, so that they can be inherited.
fn beside(image: &Ami, data: &ResponseLaunchTemplateData) -> Option<Vec<LaunchTemplateBlockDeviceMapping>> {
    let mut volumes = data.block_device_mappings().to_vec();
    let has_snapshots = volumes.iter().any(|it| it.ebs().is_some_and(|ebs| ebs.snapshot_id.is_some()));
    for ebs in volumes.iter_mut().filter(|it| it.device_name == image.root_device).filter_map(|it| it.ebs.as_mut()) {
        ebs.snapshot_id = None;
    }
    has_snapshots.then_some(volumes)
}

/// The SDK has a type with these members for each call.
macro_rules! copy_volume {
    ($volume:expr, $mapping:ty, $ebs:ty) => {{
        let ebs = $volume.ebs.map(|ebs| {
            <$ebs>::builder()
                .set_snapshot_id(ebs.snapshot_id)
                .set_volume_size(ebs.volume_size)
                .set_volume_type(ebs.volume_type)
                .set_iops(ebs.iops)
                .set_throughput(ebs.throughput)
                .set_encrypted(ebs.encrypted)
                .set_kms_key_id(ebs.kms_key_id)
                .set_delete_on_termination(ebs.delete_on_termination)
                .set_volume_initialization_rate(ebs.volume_initialization_rate)
                .set_ebs_card_index(ebs.ebs_card_index)
                .build()
        });
        <$mapping>::builder()
            .set_device_name($volume.device_name)
            .set_virtual_name($volume.virtual_name)
            .set_no_device($volume.no_device)
            .set_ebs(ebs)
            .build()
    }};
}

pub(crate) fn for_version(
    image: &Ami,
    data: &ResponseLaunchTemplateData,
) -> Option<Vec<LaunchTemplateBlockDeviceMappingRequest>> {
    let volumes = beside(image, data)?.into_iter();
    Some(
        volumes
            .map(|it| copy_volume!(it, LaunchTemplateBlockDeviceMappingRequest, LaunchTemplateEbsBlockDeviceRequest))
            .collect(),
    )
}

pub(crate) fn for_instance(image: &Ami, data: &ResponseLaunchTemplateData) -> Option<Vec<BlockDeviceMapping>> {
    Some(beside(image, data)?.into_iter().map(|it| copy_volume!(it, BlockDeviceMapping, EbsBlockDevice)).collect())
}
