"""Schemas of LightGBM's Python classes, its parameters and the sections of its text dump."""

from owc_embed.importers.schemas.schema import FieldSchema, index_schemas

CLASSES = index_schemas(
    {
        "LGBMRegressor LGBMClassifier LGBMRanker": FieldSchema(
            handled="objective _Booster _classes _le _n_classes _objective _other_params",
            irrelevant="""boosting_type class_weight colsample_bytree fitted_ importance_type learning_rate max_depth
                min_child_samples min_child_weight min_split_gain n_estimators num_leaves reg_alpha reg_lambda subsample
                subsample_for_bin subsample_freq _best_iteration _best_score _class_map _class_weight _eval_at
                _evals_result _fitted_with_feature_names _n_features _n_features_in""",
        ),
        "Booster": FieldSchema(
            handled="best_iteration pandas_categorical _handle",
            irrelevant="""best_score name_valid_sets params train_set train_set_version valid_sets _network
                _train_data_name __higher_better_inner_eval __init_predictor __inner_predict_buffer
                __is_predicted_cur_iter __name_inner_eval __need_reload_eval_info __num_class __num_dataset
                __num_inner_eval __set_objective_to_none""",
        ),
    }
)

HEADER = FieldSchema(
    handled="average_output feature_infos feature_names max_feature_idx num_class num_tree_per_iteration objective",
    irrelevant="label_index monotone_constraints tree_sizes",
    values={"version": ("v2", "v3", "v4")},
)
OBJECTIVE_OPTIONS = FieldSchema(handled="num_class sigmoid sqrt")
TREE = FieldSchema(
    handled="""cat_boundaries cat_threshold decision_type is_linear leaf_coeff leaf_const leaf_features leaf_value
        left_child num_cat num_features num_leaves right_child split_feature threshold""",
    irrelevant="internal_count internal_value internal_weight leaf_count leaf_weight shrinkage split_gain",
)

# By canonical name. The scikit-learn wrappers pass their keyword arguments to predict(), except those that select
# its output or its iterations, such as predict_raw_score and num_iteration_predict.
PARAMETERS = FieldSchema(
    handled="categorical_feature linear_tree objective pred_early_stop reg_sqrt sigmoid zero_as_missing",
    irrelevant="""alpha auc_mu_weights bagging_by_query bagging_fraction bagging_freq bagging_seed
        bin_construct_sample_cnt boost_from_average boosting cat_l2 cat_smooth cegb_penalty_feature_coupled
        cegb_penalty_feature_lazy cegb_penalty_split cegb_tradeoff config convert_model convert_model_language data
        data_random_seed data_sample_strategy deterministic device_type drop_rate drop_seed early_stopping_min_delta
        early_stopping_round enable_bundle eval_at extra_seed extra_trees fair_c feature_contri feature_fraction
        feature_fraction_bynode feature_fraction_seed feature_pre_filter first_metric_only force_col_wise
        force_row_wise forcedbins_filename forcedsplits_filename gpu_device_id gpu_device_id_list gpu_platform_id
        gpu_use_dp group_column header histogram_pool_size ignore_column input_model interaction_constraints
        is_enable_sparse is_provide_training_metric is_unbalance label_column label_gain lambda_l1 lambda_l2
        lambdarank_norm lambdarank_position_bias_regularization lambdarank_truncation_level learning_rate
        linear_lambda local_listen_port machine_list_filename machines max_bin max_bin_by_feature max_cat_threshold
        max_cat_to_onehot max_delta_step max_depth max_drop metric metric_freq min_data_in_bin min_data_in_leaf
        min_data_per_group min_gain_to_split min_sum_hessian_in_leaf monotone_constraints monotone_constraints_method
        monotone_penalty multi_error_top_k neg_bagging_fraction num_class num_gpu num_grad_quant_bins
        num_iteration_predict num_iterations num_leaves num_machines num_threads objective_seed other_rate
        output_model output_result parser_config_file path_smooth poisson_max_delta_step pos_bagging_fraction
        pre_partition precise_float_parser pred_early_stop_freq pred_early_stop_margin predict_contrib
        predict_disable_shape_check predict_leaf_index predict_raw_score quant_train_renew_leaf refit_decay_rate
        save_binary saved_feature_importance_type scale_pos_weight seed skip_drop snapshot_freq
        start_iteration_predict stochastic_rounding task time_out top_k top_rate tree_learner tweedie_variance_power
        two_round uniform_drop use_missing use_quantized_grad valid verbosity weight_column xgboost_dart_mode""",
)
