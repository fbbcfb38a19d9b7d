# A cluster whose versions eks-stepup looks after. Terraform reads them from SSM, so it never plans to undo an upgrade.

terraform {
  required_providers {
    aws = {
      source  = "registry.terraform.io/hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

variable "cluster_name" {
  type = string
}

variable "first_version" {
  description = "The Kubernetes version to create the cluster with. It has no effect once versions are published."
  type        = string
}

variable "cluster_role_arn" {
  type = string
}

variable "node_role_arn" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

data "aws_ssm_parameters_by_path" "versions" {
  path      = "/eks-stepup/versions/${var.cluster_name}"
  recursive = true
}

locals {
  # By names such as nodegroup/system/release. A new resource has none yet, and EKS chooses its version.
  versions = zipmap(
    [for name in data.aws_ssm_parameters_by_path.versions.names : trimprefix(name, "/eks-stepup/versions/${var.cluster_name}/")],
    nonsensitive(data.aws_ssm_parameters_by_path.versions.values),
  )
}

resource "aws_eks_cluster" "this" {
  name     = var.cluster_name
  version  = lookup(local.versions, "control-plane/version", var.first_version)
  role_arn = var.cluster_role_arn

  access_config {
    authentication_mode                         = "API"
    bootstrap_cluster_creator_admin_permissions = true
  }

  vpc_config {
    subnet_ids = var.subnet_ids
  }
}

resource "aws_eks_addon" "this" {
  for_each = toset(["coredns", "kube-proxy", "vpc-cni"])

  cluster_name  = aws_eks_cluster.this.name
  addon_name    = each.key
  addon_version = lookup(local.versions, "addon/${each.key}/version", null)
}

resource "aws_eks_node_group" "system" {
  cluster_name    = aws_eks_cluster.this.name
  node_group_name = "system"
  version         = lookup(local.versions, "nodegroup/system/version", null)
  release_version = lookup(local.versions, "nodegroup/system/release", null)
  node_role_arn   = var.node_role_arn
  subnet_ids      = var.subnet_ids

  scaling_config {
    min_size     = 2
    desired_size = 2
    max_size     = 4
  }
}
