# eks-stepup's own stack, deployed from Terraform. `sam package` must have uploaded its code first.

terraform {
  required_providers {
    aws = {
      source  = "registry.terraform.io/hashicorp/aws"
      version = ">= 5.95"
    }
  }
}

variable "bucket" {
  description = "The bucket that `sam package` has uploaded to, in the same region."
  type        = string
}

variable "packaged_template" {
  description = "The file that `sam package` has written."
  type        = string
}

variable "cluster_names" {
  type = list(string)
}

variable "parameters" {
  description = "Any other parameters of the template, such as SubnetIds or ScheduleExpression."
  type        = map(string)
  default     = {}
}

# A new release gets a new key, and so updates the stack.
resource "aws_s3_object" "template" {
  bucket = var.bucket
  key    = "eks-stepup/${filesha256(var.packaged_template)}.yaml"
  source = var.packaged_template
}

resource "aws_cloudformation_stack" "eks_stepup" {
  name         = "eks-stepup"
  template_url = "https://${data.aws_s3_bucket.code.bucket_regional_domain_name}/${aws_s3_object.template.key}"
  parameters   = merge(var.parameters, { ClusterNames = join(",", var.cluster_names) })

  # The template names its roles, and uses SAM's transform and a nested stack.
  capabilities = ["CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"]
}

data "aws_s3_bucket" "code" {
  bucket = var.bucket
}

output "eks_stepup" {
  value = aws_cloudformation_stack.eks_stepup.outputs
}
