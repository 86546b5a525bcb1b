"""Schemas of XGBoost's Python classes and of the records in its JSON dump."""

from owc_embed.importers.schemas.schema import FieldSchema, LibraryRecord, index_schemas

CLASSES = index_schemas(
    {
        # Training parameters, `kwargs` included, affect predictions only through the dump.
        "XGBRegressor XGBClassifier XGBRanker XGBRFRegressor XGBRFClassifier": FieldSchema(
            handled="booster enable_categorical feature_types missing n_classes_ objective _Booster",
            irrelevant="""base_score callbacks colsample_bylevel colsample_bynode colsample_bytree device
                early_stopping_rounds eval_metric evals_result_ feature_weights gamma grow_policy importance_type
                interaction_constraints kwargs learning_rate max_bin max_cat_threshold max_cat_to_onehot max_delta_step
                max_depth max_leaves min_child_weight monotone_constraints multi_strategy n_estimators num_parallel_tree
                reg_alpha reg_lambda sampling_method scale_pos_weight subsample tree_method validate_parameters
                verbosity""",
        ),
        "Booster": FieldSchema(handled="feature_names feature_types handle"),
    }
)

# By the key that holds the record, or a list of such records. The users' own `attributes` have no schema.
RECORDS = index_schemas(
    {
        "learner": FieldSchema(
            handled="attributes feature_names feature_types gradient_booster learner_model_param objective"
        ),
        "learner_model_param": FieldSchema(
            handled="base_score num_class num_feature num_target", irrelevant="boost_from_average"
        ),
        "objective": FieldSchema(
            handled="name",
            irrelevant="""aft_loss_param expectile_loss_param lambda_rank_param lambdarank_param
                poisson_regression_param pseudo_huber_param quantile_loss_param reg_loss_param softmax_multiclass_param
                ti+ tj- tweedie_regression_param""",
        ),
        "aft_loss_param": FieldSchema(irrelevant="aft_loss_distribution aft_loss_distribution_scale"),
        "expectile_loss_param": FieldSchema(irrelevant="expectile_alpha"),
        "lambda_rank_param lambdarank_param": FieldSchema(
            irrelevant="""fix_list_weight lambdarank_bias_norm lambdarank_normalization lambdarank_num_pair_per_sample
                lambdarank_pair_method lambdarank_score_normalization lambdarank_unbiased ndcg_exp_gain
                num_pairsample"""
        ),
        "poisson_regression_param": FieldSchema(irrelevant="max_delta_step"),
        "pseudo_huber_param": FieldSchema(irrelevant="huber_slope"),
        "quantile_loss_param": FieldSchema(irrelevant="quantile_alpha"),
        "reg_loss_param": FieldSchema(irrelevant="scale_pos_weight"),
        "softmax_multiclass_param": FieldSchema(irrelevant="num_class"),
        "tweedie_regression_param": FieldSchema(irrelevant="tweedie_variance_power"),
        "gradient_booster gbtree": FieldSchema(handled="gbtree model weight_drop", values={"name": ("gbtree", "dart")}),
        "model": FieldSchema(handled="cats gbtree_model_param iteration_indptr tree_info trees weight_drop"),
        "gbtree_model_param": FieldSchema(irrelevant="num_parallel_tree num_trees size_leaf_vector"),
        "cats": FieldSchema(handled="enc", irrelevant="feature_segments sorted_idx"),
        "enc": FieldSchema(handled="offsets type values"),
        "trees": FieldSchema(
            handled="""categories categories_nodes categories_segments categories_sizes default_left id
                leaf_weights left_children right_children split_conditions split_indices split_type tree_param""",
            irrelevant="base_weights loss_changes parents sum_hessian",
        ),
        "tree_param": FieldSchema(handled="num_nodes size_leaf_vector", irrelevant="num_deleted num_feature"),
    }
)
DOCUMENT = FieldSchema(handled="learner version")


def validate_record(record: LibraryRecord, schema: FieldSchema = DOCUMENT, path: str = "") -> None:
    """Raise UnsupportedError on an unknown key in `record`, or in any record below it. `path` is where it is."""
    schema.validate_fields(f"XGBoost's dump at {path or '/'}", record)
    for key in sorted(record.keys() & RECORDS.keys()):
        for child in record[key] if isinstance(record[key], list) else [record[key]]:
            validate_record(child, RECORDS[key], f"{path}/{key}")
