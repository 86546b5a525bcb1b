"""Schemas of scikit-learn's predictors and of their tree records."""

from owc_embed.importers.schemas.schema import FieldSchema, index_schemas

TREE_STATE = FieldSchema(handled="node_count nodes values", irrelevant="max_depth")
TREE_NODE = FieldSchema(
    handled="left_child right_child feature threshold left_cat_bitset missing_go_to_left split_kind",
    irrelevant="impurity n_node_samples weighted_n_node_samples",
)
HISTOGRAM_PREDICTOR = FieldSchema(handled="nodes raw_left_cat_bitsets", irrelevant="binned_left_cat_bitsets")
HISTOGRAM_NODE = FieldSchema(
    handled="value feature_idx num_threshold missing_go_to_left left right is_leaf is_categorical bitset_idx",
    irrelevant="count gain depth bin_threshold",
)

_TREE_GROWTH = FieldSchema(
    handled="classes_",
    irrelevant="""ccp_alpha class_weight criterion max_depth max_features max_features_ max_leaf_nodes
        min_impurity_decrease min_samples_leaf min_samples_split min_weight_fraction_leaf monotonic_cst n_classes_""",
)
_CATEGORICAL_TREE = _TREE_GROWTH | FieldSchema(
    handled="categorical_features is_categorical_ _categorical_encoder _preprocessor n_outputs_",
    irrelevant="_categorical_counts",
)
_ENSEMBLE = FieldSchema(
    handled="estimators_",
    irrelevant="estimator estimator_ estimator_params n_estimators oob_score_ warm_start",
)
_EARLY_STOPPING = FieldSchema(irrelevant="early_stopping n_iter_no_change validation_fraction tol")
_LINEAR = FieldSchema(
    handled="coef_ intercept_",
    irrelevant="alpha alpha_ copy_X fit_intercept l1_ratio max_iter n_iter_ positive solver solver_ tol warm_start",
)
_LINEAR_CLASSIFIER = _LINEAR | FieldSchema(handled="classes_", irrelevant="class_weight")
_REGULARIZATION_PATH = FieldSchema(irrelevant="alphas alphas_ cv eps l1_ratio_ mse_path_ precompute")
_RIDGE_CV = FieldSchema(
    irrelevant="alpha_per_target alphas best_score_ cv cv_results_ gcv_mode scoring store_cv_results"
)
_LIBLINEAR = FieldSchema(irrelevant="C dual epsilon intercept_scaling loss multi_class penalty")
_SGD = _EARLY_STOPPING | FieldSchema(
    handled="loss",
    irrelevant="""average epsilon eta0 learning_rate offset_ penalty power_t shuffle t_ _average_coef _average_intercept
        _expanded_class_weight _loss_function_ _standard_coef _standard_intercept""",
)

MODELS = index_schemas(
    {
        "DecisionTreeRegressor DecisionTreeClassifier ExtraTreeRegressor ExtraTreeClassifier": _CATEGORICAL_TREE
        | FieldSchema(handled="tree_", irrelevant="splitter"),
        "RandomForestRegressor RandomForestClassifier ExtraTreesRegressor ExtraTreesClassifier": _CATEGORICAL_TREE
        | _ENSEMBLE
        | FieldSchema(
            irrelevant="""bootstrap max_samples oob_decision_function_ oob_prediction_ oob_score _n_samples
                _n_samples_bootstrap _sample_weight"""
        ),
        "GradientBoostingRegressor GradientBoostingClassifier": _TREE_GROWTH
        | _ENSEMBLE
        | _EARLY_STOPPING
        | FieldSchema(
            handled="init init_ learning_rate loss _loss",
            irrelevant="""alpha n_estimators_ n_trees_per_iteration_ oob_improvement_ oob_scores_ subsample train_score_
                _rng""",
        ),
        "HistGradientBoostingRegressor HistGradientBoostingClassifier": _TREE_GROWTH
        | _EARLY_STOPPING
        | FieldSchema(
            handled="categorical_features is_categorical_ loss _baseline_prediction _loss _predictors _preprocessor",
            irrelevant="""do_early_stopping_ interaction_cst l2_regularization learning_rate max_bins max_iter
                n_trees_per_iteration_ quantile scoring train_score_ validation_score_ warm_start _bin_mapper
                _feature_subsample_rng _fitted_with_sw _is_categorical_remapped _label_encoder _n_features _random_seed
                _scorer _use_validation_data""",
            values={"_in_fit": (False,)},  # True after an interrupted fit, when predict expects binned rows
        ),
        # The `init` of gradient boosting.
        "DummyRegressor": FieldSchema(handled="constant_", irrelevant="constant n_outputs_ quantile strategy"),
        "DummyClassifier": FieldSchema(
            handled="class_prior_ classes_ constant _strategy",
            irrelevant="n_classes_ n_outputs_ sparse_output_",
            values={"strategy": ("prior", "most_frequent", "uniform", "constant")},
        ),
        "LinearRegression": _LINEAR | FieldSchema(irrelevant="rank_ singular_"),
        "Ridge": _LINEAR,
        "RidgeCV": _LINEAR | _RIDGE_CV,
        """Lasso LassoCV ElasticNet ElasticNetCV MultiTaskLasso MultiTaskLassoCV MultiTaskElasticNet
            MultiTaskElasticNetCV""": _LINEAR
        | _REGULARIZATION_PATH
        | FieldSchema(irrelevant="dual_gap_ eps_ selection"),
        "Lars LarsCV LassoLars LassoLarsCV LassoLarsIC": _LINEAR
        | _REGULARIZATION_PATH
        | FieldSchema(
            irrelevant="""active_ coef_path_ criterion criterion_ cv_alphas_ fit_path jitter max_n_alphas
                n_nonzero_coefs noise_variance noise_variance_"""
        ),
        "OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV": _LINEAR
        | FieldSchema(irrelevant="cv n_nonzero_coefs n_nonzero_coefs_ precompute"),
        "BayesianRidge ARDRegression": _LINEAR
        | FieldSchema(
            irrelevant="""X_offset_ X_scale_ alpha_1 alpha_2 alpha_init compute_score lambda_ lambda_1 lambda_2
                lambda_init scores_ sigma_ threshold_lambda"""
        ),
        "HuberRegressor": _LINEAR | FieldSchema(irrelevant="epsilon outliers_ scale_"),
        "QuantileRegressor": _LINEAR | FieldSchema(irrelevant="quantile solver_options"),
        "TheilSenRegressor": _LINEAR
        | FieldSchema(irrelevant="breakdown_ max_subpopulation n_subpopulation_ n_subsamples"),
        "LinearSVR": _LINEAR | _LIBLINEAR,
        "SGDRegressor PassiveAggressiveRegressor": _LINEAR | _SGD | FieldSchema(irrelevant="C"),
        "PoissonRegressor GammaRegressor TweedieRegressor": _LINEAR | FieldSchema(handled="link power _base_loss"),
        "PLSRegression PLSCanonical CCA": _LINEAR
        | FieldSchema(
            handled="_x_mean",
            irrelevant="""algorithm deflation_mode mode n_components scale x_loadings_ x_rotations_ x_scores_ x_weights_
                y_loadings_ y_rotations_ y_scores_ y_weights_ _n_features_out _norm_y_weights _predict_1d _x_scores
                _x_std _y_mean _y_scores _y_std""",
        ),
        "LogisticRegression LogisticRegressionCV": _LINEAR_CLASSIFIER
        | _REGULARIZATION_PATH
        | FieldSchema(
            irrelevant="""C C_ Cs Cs_ coefs_paths_ dual intercept_scaling l1_ratios l1_ratios_ penalty refit scores_
                scoring use_legacy_attributes _C_ _Cs_"""
        ),
        "LinearDiscriminantAnalysis": _LINEAR_CLASSIFIER
        | FieldSchema(
            irrelevant="""covariance_ covariance_estimator explained_variance_ratio_ means_ n_components priors priors_
                scalings_ shrinkage store_covariance xbar_ _max_components _n_features_out"""
        ),
        "LinearSVC": _LINEAR_CLASSIFIER | _LIBLINEAR,
        "RidgeClassifier RidgeClassifierCV": _LINEAR_CLASSIFIER | _RIDGE_CV | FieldSchema(handled="_label_binarizer"),
        "SGDClassifier Perceptron PassiveAggressiveClassifier": _LINEAR_CLASSIFIER | _SGD | FieldSchema(irrelevant="C"),
        "MLPRegressor MLPClassifier": _EARLY_STOPPING
        | FieldSchema(
            handled="classes_ coefs_ intercepts_ loss _label_binarizer",
            irrelevant="""alpha batch_size best_loss_ best_validation_score_ beta_1 beta_2 epsilon hidden_layer_sizes
                learning_rate learning_rate_init loss_ loss_curve_ max_fun max_iter momentum n_iter_ n_layers_
                n_outputs_ nesterovs_momentum power_t shuffle solver t_ validation_scores_ warm_start _best_coefs
                _best_intercepts _coef_indptr _intercept_indptr _no_improvement_count _optimizer _random_state""",
            values={
                "activation": ("identity", "logistic", "tanh", "relu"),
                "out_activation_": ("identity", "exp", "logistic", "softmax"),
            },
        ),
        "SVR NuSVR SVC NuSVC": FieldSchema(
            handled="""break_ties classes_ coef0 degree dual_coef_ gamma intercept_ kernel support_vectors_ _dual_coef_
                _gamma _intercept_ _n_support""",
            irrelevant="""C cache_size class_weight class_weight_ epsilon fit_status_ max_iter n_iter_ nu probability
                shape_fit_ shrinking support_ tol __Xfit _effective_probability _num_iter _probA _probB _sparse""",
            values={"decision_function_shape": ("ovr", "ovo")},
        ),
        "KernelRidge": FieldSchema(
            handled="X_fit_ coef0 degree dual_coef_ gamma kernel",
            irrelevant="alpha kernel_params",  # kernel_params reach only a callable kernel, which is rejected
        ),
        "KNeighborsRegressor KNeighborsClassifier": FieldSchema(
            handled="""classes_ effective_metric_ effective_metric_params_ metric metric_params n_neighbors outputs_2d_
                p weights _fit_X _y""",
            irrelevant="algorithm leaf_size n_samples_fit_ radius _fit_method _tree",
        ),
    }
)
