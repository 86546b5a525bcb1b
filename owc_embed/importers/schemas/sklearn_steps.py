"""Schemas of scikit-learn's transformers and meta-estimators."""

from owc_embed.importers.schemas.schema import FieldSchema, index_schemas

_ENCODER = FieldSchema(
    handled="""categories categories_ dtype max_categories min_frequency _default_to_infrequent_mappings
        _infrequent_enabled _infrequent_indices"""
)
_PROJECTION = FieldSchema(
    handled="components_ explained_variance_",
    irrelevant="explained_variance_ratio_ n_components n_oversamples power_iteration_normalizer singular_values_ tol",
)
_BRANCHES = FieldSchema(
    handled="transformer_weights", irrelevant="verbose_feature_names_out _transformers_feature_names_out"
)

STEPS = index_schemas(
    {
        "StandardScaler": FieldSchema(handled="mean_ scale_ with_mean with_std", irrelevant="n_samples_seen_ var_"),
        "MinMaxScaler": FieldSchema(
            handled="clip feature_range min_ scale_", irrelevant="data_max_ data_min_ data_range_ n_samples_seen_"
        ),
        "MaxAbsScaler": FieldSchema(handled="clip scale_", irrelevant="max_abs_ n_samples_seen_"),
        "RobustScaler": FieldSchema(
            handled="center_ scale_ with_centering with_scaling", irrelevant="quantile_range unit_variance"
        ),
        "PowerTransformer": FieldSchema(
            handled="lambdas_ standardize _scaler", values={"method": ("yeo-johnson", "box-cox")}
        ),
        "QuantileTransformer": FieldSchema(
            handled="quantiles_ references_",
            irrelevant="ignore_implicit_zeros n_quantiles n_quantiles_ subsample",
            values={"output_distribution": ("uniform", "normal")},
        ),
        "Binarizer": FieldSchema(handled="threshold"),
        "FunctionTransformer": FieldSchema(
            handled="func inv_kw_args inverse_func kw_args validate",
            irrelevant="accept_sparse check_inverse feature_names_out",
        ),
        "OneHotEncoder": _ENCODER
        | FieldSchema(
            handled="drop drop_idx_ sparse_output _drop_idx_after_grouping _n_features_outs",
            irrelevant="feature_name_combiner",
            values={"handle_unknown": ("error", "ignore", "infrequent_if_exist", "warn")},
        ),
        "OrdinalEncoder": _ENCODER
        | FieldSchema(
            handled="encoded_missing_value unknown_value _missing_indices",
            values={"handle_unknown": ("error", "use_encoded_value")},
        ),
        "TargetEncoder": _ENCODER
        | FieldSchema(
            handled="classes_ encodings_ target_mean_ target_type target_type_", irrelevant="cv shuffle smooth"
        ),
        "KBinsDiscretizer": FieldSchema(
            handled="bin_edges_ dtype _encoder",
            irrelevant="n_bins n_bins_ quantile_method strategy subsample",
            values={"encode": ("onehot", "onehot-dense", "ordinal")},
        ),
        "SimpleImputer": FieldSchema(
            handled="""add_indicator indicator_ keep_empty_features missing_values statistics_ strategy _fill_dtype
                _fit_dtype""",
            irrelevant="fill_value",
        ),
        "MissingIndicator": FieldSchema(
            handled="error_on_new features features_ missing_values sparse", irrelevant="_n_features _precomputed"
        ),
        # Every field of a selector acts through get_support(), which the importer calls.
        """SelectorMixin GenericUnivariateSelect SelectFdr SelectFpr SelectFwe SelectKBest SelectPercentile
            VarianceThreshold SelectFromModel RFE RFECV SequentialFeatureSelector""": FieldSchema(
            handled="""alpha estimator estimator_ importance_getter k max_features max_features_ mode norm_order param
                percentile prefit pvalues_ scores_ support_ threshold variances_""",
            irrelevant="""cv cv_results_ direction min_features_to_select n_features_ n_features_to_select
                n_features_to_select_ ranking_ score_func scoring step step_n_features_ step_ranking_ step_scores_
                step_support_ tol""",
        ),
        "PCA IncrementalPCA": _PROJECTION
        | FieldSchema(
            handled="mean_ whiten",
            irrelevant="""batch_size batch_size_ iterated_power n_components_ n_samples_ n_samples_seen_ noise_variance_
                svd_solver var_ _fit_svd_solver""",
        ),
        "TruncatedSVD": _PROJECTION | FieldSchema(irrelevant="algorithm n_iter"),
        "PolynomialFeatures": FieldSchema(
            handled="degree include_bias interaction_only _max_degree _min_degree",
            irrelevant="n_output_features_ order _n_out_full",
        ),
        "ColumnTransformer": _BRANCHES
        | FieldSchema(
            handled="remainder sparse_output_ transformers_ _transformer_to_input_indices",
            irrelevant="output_indices_ sparse_threshold transformers _columns _remainder",
        ),
        "FeatureUnion": _BRANCHES | FieldSchema(handled="transformer_list"),
        "Pipeline": FieldSchema(handled="steps", irrelevant="memory transform_input"),
        "FrozenEstimator": FieldSchema(handled="estimator"),
        "MultiOutputRegressor": FieldSchema(handled="estimators_", irrelevant="estimator"),
        "TransformedTargetRegressor": FieldSchema(
            handled="regressor_ transformer_",
            irrelevant="check_inverse func inverse_func regressor transformer _training_dim",
        ),
        "BaseSearchCV GridSearchCV RandomizedSearchCV HalvingGridSearchCV HalvingRandomSearchCV": FieldSchema(
            handled="best_estimator_ refit",
            irrelevant="""aggressive_elimination all_cv_results_ best_index_ best_params_ best_score_ cv cv_results_
                error_score estimator factor max_resources max_resources_ min_resources min_resources_ multimetric_
                n_candidates n_candidates_ n_iter n_iterations_ n_possible_iterations_ n_remaining_candidates_
                n_required_iterations_ n_resources_ n_splits_ param_distributions param_grid pre_dispatch refit_time_
                resource return_train_score scorer_ scoring _checked_cv_orig _n_samples_orig""",
        ),
    }
)
